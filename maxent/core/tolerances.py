"""The tolerances of the solver and the gate, each with its reason."""

DEFAULT_TOL = 1e-9  # of a miss, in mean deviations: beyond any data, and well within float64
TOLERANCES = (1e-14, 1e-2)  # what a user may ask for
