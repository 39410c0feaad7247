"""Supports that cannot be listed: by quadrature, or a normal in closed form."""
