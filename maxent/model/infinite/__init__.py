"""Supports that cannot be listed, compiled to Programs by quadrature that adapts."""
