"""The landmark approximation against the exact chain, at a size where both are feasible.

Fits use as_published=True, which puts every scan in the chain.
"""

from unittest.mock import patch

import pandas as pd

import fastebm_neuro as fe
from fastebm_neuro.models.fastebm import fit as fastebm_fit

N_SEEDS = 2
SIMULATORS = {
    "Tau, 10,000 x 64": lambda seed: fe.simulate.tau_cohort((5600, 3300, 1100), seed=seed),
    "Sigmoids, 10,000 x 100, noise 0.8": lambda seed: fe.simulate.sigmoid_cohort(
        10000, 100, 0.8, seed=seed
    ),
}


def compare_with_exact_chain(cohort):
    data = cohort.values, cohort.is_control, cohort.covariates
    approximate = fe.fit(*data, resamples=0, as_published=True)
    with patch.object(fastebm_fit, "MAX_EXACT_SCANS", len(cohort.values)):
        exact = fe.fit(*data, resamples=0, as_published=True)
    is_affected = cohort.people["time"] > 0
    return {
        "Tau between the orders": approximate.events["rank"].corr(
            exact.events["rank"], method="kendall"
        ),
        "Spearman of affected scans' scores": approximate.scans["score"][is_affected].corr(
            exact.scans["score"], method="spearman"
        ),
        "Misordered, exact": cohort.misordered(exact.events["rank"]),
        "Misordered, landmarks": cohort.misordered(approximate.events["rank"]),
    }


def run_benchmark(seed):
    rows = [
        {"Cohort": name} | compare_with_exact_chain(simulate(1000 + N_SEEDS * seed + index))
        for name, simulate in SIMULATORS.items()
        for index in range(N_SEEDS)
    ]
    yield pd.DataFrame(rows).groupby("Cohort", sort=False).mean().round(3).reset_index()
