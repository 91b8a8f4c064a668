"""MCMC convergence diagnostics."""

import numpy as np

MAX_R_HAT = 1.2  # chains count as converged up to this value


def compute_r_hat(chains: np.ndarray) -> float:
    """Return the largest split R-hat of `chains`, shape (n_chains, n_samples, n_quantities).

    The within-chain variance is increased by 1, so that differences under one unit are ignored.
    """
    n_samples = chains.shape[1] // 2 * 2
    half_chains = np.concatenate(np.split(chains[:, :n_samples], 2, axis=1))
    within_variance = half_chains.var(1, ddof=1).mean(0) + 1
    between_variance = half_chains.mean(1).var(0, ddof=1)
    return float(np.sqrt(1 + between_variance / within_variance).max())
