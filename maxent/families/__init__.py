"""Named exponential families, their recognition, and maximum likelihood."""
