"""Likelihood-based event-based models: the methods gmm, kde, mallows and dirichlet.

Throughout this package, `log_ratios` has shape (n_scans, n_events) and holds
log p(value | event) - log p(value | no event). An order lists event indices, earliest first.
"""
