"""The gate that every answer leaves by, and the proofs of verdicts."""
