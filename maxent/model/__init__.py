"""Problem and Solution: where labels meet arrays."""
