"""The FastEBM paper's synthetic benchmark (section 2.2.1) and its correlated copies (2.2.5)."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from fastebm_neuro.simulate.cohort import Simulated

ONSET_SPACING = 4.0
TIME_AFTER_LAST_ONSET = 50.0


def sigmoid_cohort(scans: int, features: int, noise: float, *, seed: int = 0) -> Simulated:
    """Simulate features that follow unit sigmoids with evenly spaced onsets.

    Parameters
    ----------
    scans
        The number of scans. Half are controls.
    features
        The number of features.
    noise
        The SD of the Gaussian noise.
    seed
        The random seed.

    Returns
    -------
    Simulated
        The values, the people and the true onsets.
    """
    rng = np.random.default_rng(seed)
    n_digits = len(str(features))
    names = [f"marker{number:0{n_digits}d}" for number in rng.permutation(features) + 1]
    onset = pd.Series(ONSET_SPACING * np.arange(1, features + 1), names)
    n_patients = scans // 2
    time = np.full(scans, -np.inf)
    time[:n_patients] = rng.uniform(0, onset.max() + TIME_AFTER_LAST_ONSET, n_patients)
    values = rng.normal(expit(np.subtract.outer(time, onset.to_numpy())), noise)
    people = pd.DataFrame({"diagnosis": np.where(np.isinf(time), "CN", "Dementia"), "time": time})
    return Simulated(pd.DataFrame(values, columns=names), people, onset).shuffle_axes(rng)


def with_correlated_copies(
    cohort: Simulated, *, share: float = 0.2, copies: int = 5, seed: int = 0
) -> Simulated:
    """Add noisy copies of some features, each correlated 0.2 to 0.95 with its parent.

    Parameters
    ----------
    cohort
        The result of `sigmoid_cohort`.
    share, copies
        The fraction of features to copy, and the number of copies of each.
    seed
        The random seed.

    Returns
    -------
    Simulated
        The extended cohort. The copies have no true onset.
    """
    rng = np.random.default_rng([seed, 1])
    n_parents = round(share * cohort.values.shape[1])
    parent_names = rng.choice(cohort.values.columns, n_parents, replace=False)
    parents = cohort.values[parent_names.repeat(copies)].to_numpy()
    mean = parents.mean(0)
    correlations = rng.uniform(0.2, 0.95, parents.shape[1])
    residual_sd = parents.std(0) * np.sqrt(1 - correlations**2)
    copy_values = rng.normal(mean + correlations * (parents - mean), residual_sd)
    names = [f"{parent}_copy{index + 1}" for parent in parent_names for index in range(copies)]
    values = cohort.values.join(pd.DataFrame(copy_values, columns=names))
    return replace(cohort, values=values).shuffle_axes(rng)
