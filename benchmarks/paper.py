"""The FastEBM paper's three synthetic experiments, with rows and columns shuffled."""

from itertools import product
from time import perf_counter

import numpy as np
import pandas as pd
from tqdm import tqdm

import fastebm_neuro as fe

NOISE_LEVELS = (0.2, 0.4, 0.8)
MAIN_GRID = list(product((500, 1000, 2000, 5000), (10, 50, 100, 1000), NOISE_LEVELS))
GRIDS = {
    "Main": MAIN_GRID,
    "Low-subject": list(product((50, 100, 200), (100, 500, 1000), NOISE_LEVELS)),
    "Correlated": MAIN_GRID,
}


def find_change_points(time, z):
    """Return L2 change points with the scans sorted by `time`, and ties broken at random."""
    order = np.lexsort([np.random.default_rng(0).random(len(z)), time])
    n_before = np.arange(2, len(z) - 1)
    sums = (z.iloc[order] - z.mean()).to_numpy(float).cumsum(0)[n_before - 1]
    return pd.Series((sums**2 / (n_before * (len(z) - n_before))[:, None]).argmax(0), z.columns)


def build_rankers(merge_correlated):
    """Return, by label, functions that rank a cohort's features."""

    def rank_with_fastebm(cohort, **options):
        model = fe.fit(
            cohort.values,
            cohort.is_control,
            merge_correlated=merge_correlated,
            resamples=0,
            **options,
        )
        return model.events["rank"]

    return {
        "Default": rank_with_fastebm,
        "As published": lambda cohort: rank_with_fastebm(cohort, as_published=True),
        "Deterministic, as published": lambda cohort: rank_with_fastebm(
            cohort, as_published=True, draws=0
        ),
        "Sorting by patient mean": lambda cohort: -cohort.values[~cohort.is_control].mean(),
        "True subject order": lambda cohort: find_change_points(
            cohort.people["time"], cohort.values
        ),
    }


def run_benchmark(seed):
    build_rankers(False)["Default"](fe.simulate.sigmoid_cohort(50, 5, 0.2))  # compile the kernels
    rows = []
    for grid, configurations in GRIDS.items():
        for index, configuration in enumerate(
            tqdm(configurations, grid, disable=None, leave=False)
        ):
            cohort = fe.simulate.sigmoid_cohort(*configuration, seed=1000 * seed + index)
            if grid == "Correlated":
                cohort = fe.simulate.with_correlated_copies(cohort, seed=1000 * seed + index)
            for method, rank_features in build_rankers(grid == "Correlated").items():
                start = perf_counter()
                ranks = rank_features(cohort)
                seconds = perf_counter() - start
                rows.append(
                    (grid, method, configuration[2], 1 - 2 * cohort.misordered(ranks), seconds)
                )
    results = pd.DataFrame(rows, columns=["Grid", "Method", "noise", "tau", "seconds"])
    groups = results.groupby(["Grid", "Method"], sort=False)
    by_noise = results.pivot_table("tau", ["Grid", "Method"], "noise", "median", sort=False)
    table = pd.concat([groups["tau"].median(), by_noise.add_prefix("noise ")], axis=1)
    table = table.map("{:.3f}".format).assign(
        seconds=groups["seconds"].median().map("{:.2g}".format)
    )
    yield table.reset_index()
