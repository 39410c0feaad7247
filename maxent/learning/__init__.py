"""Thin fronts for those who fit and those who study."""
