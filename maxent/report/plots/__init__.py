"""Pictures. Each takes a result and optional matplotlib axes, and returns the axes."""

from maxent.report.plots.answers import plot_answer, plot_heatmap
from maxent.report.plots.duality import plot_dual, plot_entropy_curve, plot_exponential_form
from maxent.report.plots.geometry import plot_feasible, plot_simplex
from maxent.report.plots.interactions import plot_interactions
from maxent.report.plots.weights import plot_balance, plot_weighting, plot_weights

__all__ = [
    "plot_answer", "plot_balance", "plot_dual", "plot_entropy_curve", "plot_exponential_form",
    "plot_feasible", "plot_heatmap", "plot_interactions", "plot_simplex", "plot_weighting",
    "plot_weights",
]  # fmt: skip
