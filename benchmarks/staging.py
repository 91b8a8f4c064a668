"""Stages of held-out people, against their true disease time and their true number of events."""

from functools import partial

import numpy as np
import pandas as pd

import fastebm_neuro as fe
from fastebm_neuro.models.constants import ADVANCED_SCAN_FRACTION

N_SEEDS = 5
N_TEST_SCANS = 3000
SIMULATORS = {
    "Levelling off": fe.simulate.tau_cohort,
    "Levelling off, no control affected": partial(fe.simulate.tau_cohort, affected_controls=0),
    "Network spread": fe.simulate.network_cohort,
    "Still rising": partial(fe.simulate.tau_cohort, curve="ramp"),
}


def compute_true_stages(cohort):
    """Count events as docs/method.md defines them, using a large cohort's true disease times."""
    time = cohort.people["time"].to_numpy()
    values = cohort.values.to_numpy()
    is_unaffected = np.isinf(time)
    design = np.column_stack(
        [np.ones(len(time)), cohort.people["age"], cohort.people["sex"] == "F"]
    )
    residuals = values - design @ np.linalg.lstsq(design[is_unaffected], values[is_unaffected])[0]
    z = residuals / residuals[is_unaffected].std(0)
    bins = np.array_split(np.argsort(time)[is_unaffected.sum() :], 40)
    curves = np.maximum.accumulate([z[rows].mean(0) for rows in bins]).T
    bin_times = [time[rows].mean() for rows in bins]
    n_advanced_bins = round(ADVANCED_SCAN_FRACTION * len(bins))
    event_times = [
        np.interp(curve[-n_advanced_bins:].mean() / 2, curve, bin_times) for curve in curves
    ]
    return pd.Series((time[:, None] > event_times).sum(1))


def evaluate_staging(cohort, n_train):
    model = fe.fit(
        cohort.values[:n_train],
        cohort.is_control[:n_train],
        cohort.covariates[:n_train],
        resamples=0,
    )
    stages = model.stage(cohort.values[-N_TEST_SCANS:], cohort.covariates[-N_TEST_SCANS:])
    stages = stages.assign(time=cohort.people["time"], true=compute_true_stages(cohort))
    affected = stages.query("time > 0")
    return {
        "Unaffected at stage 0": (stages["stage"][np.isinf(stages["time"])] == 0).mean(),
        "Spearman with time": affected["stage_mean"].corr(affected["time"], method="spearman"),
        "Mean error, stages": (affected["stage"] - affected["true"]).abs().mean(),
        "Interval holds the truth": affected.eval("stage_low <= true <= stage_high").mean(),
        "Mean width": (affected["stage_high"] - affected["stage_low"]).mean(),
        "Flagged": stages["flag"].notna().mean(),
    }


def run_benchmark(seed):
    rows = []
    for curve, simulate in SIMULATORS.items():
        for index in range(N_SEEDS):
            cohort = simulate((22400, 13400, 4200), seed=100 + N_SEEDS * seed + index)
            rows += [
                {"Curves": curve, "Fitted scans": n_train} | evaluate_staging(cohort, n_train)
                for n_train in (240, 1165)
            ]
    yield pd.DataFrame(rows).groupby(["Curves", "Fitted scans"]).mean().round(3).reset_index()
