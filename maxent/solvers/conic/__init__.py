"""Everything in the solver that needs CVXPY, which is imported at first use."""
