"""Shares that add up to 1: a Dirichlet in closed form, or else by quadrature."""
