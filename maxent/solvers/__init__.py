"""The two routes to the multipliers, and the pipeline that joins them."""
