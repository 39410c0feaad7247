"""Problems built from their answers."""

from scipy.special import softmax


def planted(features, eta, log_prior=0.0):
    """p, and the targets that it meets."""
    p = softmax(features @ eta + log_prior)
    return p, p @ features
