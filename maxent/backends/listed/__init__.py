"""Outcomes that can be listed, in memory or in Dask partitions."""
