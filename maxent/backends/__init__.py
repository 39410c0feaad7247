"""One backend for each way of summing over outcomes: a statement in, an Answer out."""
