"""The public face: Problem, Solution, solve and solve_many."""
