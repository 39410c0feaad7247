"""Constraint text and E/P/Var objects, as one small tree."""
