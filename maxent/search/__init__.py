"""Statements that are not linear in p: an outer search over the linear ones that they come to."""
