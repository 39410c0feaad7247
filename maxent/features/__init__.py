"""Feature matrices, behind the few products that the solvers need."""
