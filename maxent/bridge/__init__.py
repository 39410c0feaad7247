"""Reading and solving a user's own CVXPY model."""
