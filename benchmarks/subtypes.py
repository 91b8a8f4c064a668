"""Recovery of subtypes by their separation, and the rate of spurious subtypes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import fastebm_neuro as fe
from fastebm_neuro.utils.parallel import map_parallel

N_SEEDS = 3
N_NULL_SEEDS = 6
SCENARIOS = [(1, 1.0), (2, 0.25), (2, 0.5), (2, 1.0), (4, 1.0)]  # (n_subtypes, separation)


def evaluate_subtyping(case):
    method, n_subtypes, separation, seed = case
    cohort = fe.simulate.tau_cohort(subtypes=n_subtypes, separation=separation, seed=seed)
    data = cohort.values, cohort.is_control, cohort.covariates
    model = fe.fit_subtypes(*data, method=method, resamples=0, n_jobs=1)
    truths = [replace(cohort, onset=onset) for _, onset in cohort.onsets.items()]
    errors = np.array(
        [[truth.misordered(rank) for truth in truths] for _, rank in model.ranks.items()]
    )
    fitted_indices, true_indices = linear_sum_assignment(errors)
    matched_labels = model.scans["subtype"].map(
        dict(zip(fitted_indices + 1, true_indices, strict=True))
    )
    distances = [
        first.misordered(second.onset)
        for first in truths
        for second in truths
        if first is not second
    ]
    return {
        "Method": method,
        "True": n_subtypes,
        "Separation": separation,
        "Closest orders differ in": min(distances, default=np.nan),
        "Found": model.ranks.shape[1],
        "Misordered": errors[fitted_indices, true_indices].mean(),
        "Right": (matched_labels == cohort.people["subtype"])[
            cohort.people["time"].between(0.3, 0.75)
        ].mean(),
    }


def run_benchmark(seed):
    cases = [
        (method, n_subtypes, separation, 1000 + N_NULL_SEEDS * seed + index)
        for method in ("fastebm", "dirichlet")
        for n_subtypes, separation in SCENARIOS
        for index in range(N_SEEDS if n_subtypes > 1 else N_NULL_SEEDS)
    ]
    rows = map_parallel(evaluate_subtyping, cases, "Cohorts", None, use_processes=True)
    groups = pd.DataFrame(rows).groupby(["Method", "True", "Separation"], sort=False)
    fitted_counts = groups["Found"].agg(lambda counts: " ".join(map(str, counts)))
    yield groups.mean().round(3).assign(Found=fitted_counts).reset_index()
