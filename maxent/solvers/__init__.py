"""Ways to propose multipliers. Only the gate says whether they are an answer."""
