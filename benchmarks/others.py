"""Run time against the NumPy reference implementation and pyebm."""

from functools import partial
from time import process_time

import pandas as pd

import fastebm_neuro as fe
from benchmarks import peer
from fastebm_neuro.utils.parallel import limit_blas_threads
from tests.support import oracle


def measure_cpu_seconds(function):
    start = process_time()
    function()
    return process_time() - start


def compare_run_times(seed):
    """Return a table of CPU seconds on one thread, without intervals."""
    rows = []
    for cohort, draws in [
        (fe.simulate.tau_cohort(seed=seed), 1000),
        (fe.simulate.tau_cohort((2240, 1340, 420), seed=seed), 200),
        (fe.simulate.sigmoid_cohort(600, 3000, 0.4, seed=seed), 200),
    ]:
        n_scans, n_features = cohort.values.shape
        data = cohort.values, cohort.is_control
        options = {"draws": draws, "tolerance": None}
        reference_seconds = measure_cpu_seconds(
            partial(oracle.fit, cohort.values.to_numpy(), cohort.is_control.to_numpy(), draws)
        )
        for variant, as_published in [("default", False), ("as published", True)]:
            function = partial(fe.fit, *data, resamples=0, as_published=as_published, **options)
            seconds = min(measure_cpu_seconds(function) for _ in range(3))
            name = f"fastebm {variant}, {n_scans:,} x {n_features:,}, {draws:,} draws"
            rows.append((name, seconds, "plain NumPy", reference_seconds))
    cohort = fe.simulate.tau_cohort(seed=seed)
    data = cohort.values, cohort.is_control, cohort.covariates
    for method, peer_model in [("fastebm", "debm"), ("gmm", "ebm")]:
        function = partial(fe.fit, *data, method=method, resamples=0)
        seconds = min(measure_cpu_seconds(function) for _ in range(3))
        result = peer.fit_pyebm(peer_model, fe.fit(*data).zscores, cohort.people["diagnosis"])
        if result:
            rows.append(
                (f"{method}, tau cohort", seconds, f"pyebm {peer_model.upper()}", result.seconds)
            )
    table = pd.DataFrame(rows, columns=["Ours", "Seconds", "Other", "Its seconds"])
    return table.assign(Times=(table["Its seconds"] / table["Seconds"]).round()).round(3)


def run_benchmark(seed):
    with limit_blas_threads():
        yield compare_run_times(seed)
