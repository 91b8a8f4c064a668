"""Accuracy under missing values, with many features and with few."""

import numpy as np
import pandas as pd

import fastebm_neuro as fe

N_SEEDS = 10
SIMULATORS = {
    "Tau, 1,165 x 64": lambda seed: fe.simulate.tau_cohort(seed=seed),
    "Sigmoids, 900 x 7, noise 0.2": lambda seed: fe.simulate.sigmoid_cohort(900, 7, 0.2, seed=seed),
}


def evaluate_with_missing_values(cohort, missing_fraction, rng):
    values = cohort.values.mask(rng.random(cohort.values.shape) < missing_fraction).dropna(
        how="all"
    )
    rows = values.index
    events = fe.fit(values, cohort.is_control[rows], cohort.covariates.loc[rows]).events
    return {
        "Misordered": cohort.misordered(events["rank"]),
        "Coverage": cohort.compute_coverage(events),
    }


def run_benchmark(seed):
    rows = [
        {"Cohort": name, "Missing": missing_fraction}
        | evaluate_with_missing_values(
            simulate(cohort_seed), missing_fraction, np.random.default_rng(cohort_seed)
        )
        for name, simulate in SIMULATORS.items()
        for missing_fraction in (0, 0.1, 0.3)
        for cohort_seed in range(N_SEEDS * seed, N_SEEDS * (seed + 1))
    ]
    table = pd.DataFrame(rows).groupby(["Cohort", "Missing"], sort=False).mean()
    yield table.round(3).reset_index()
