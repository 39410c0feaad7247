"""The arrays-only problem, its normalisers and its dual; and the tolerances."""
