"""Panels, tails and cdf tables, and the bounds that show that they miss nothing."""
