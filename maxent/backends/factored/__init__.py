"""Products that are summed without being listed."""
