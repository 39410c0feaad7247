"""The arrays-only problem, its dual, its certificate and its diagnosis."""
