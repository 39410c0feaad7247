"""The sets that a distribution can live on."""
