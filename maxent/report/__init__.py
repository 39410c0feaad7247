"""Derivations and pictures."""
