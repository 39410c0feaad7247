"""Raking, balancing and table fitting: thin fronts over the solver."""
