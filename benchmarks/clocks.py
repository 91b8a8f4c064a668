"""Marker clocks against SILA's method, written here from its description, on invented cohorts."""

import numpy as np
import pandas as pd
from scipy.integrate import cumulative_trapezoid

import fastebm_neuro as fe

N_SEEDS = 3
THRESHOLD = 25
MAX_SCORED_YEARS = 15
COHORTS = {
    "Logistic, 600 people": {},
    "Linear, 600": {"shape": "linear"},
    "Exponential, 600": {"shape": "exponential"},
    "Logistic, 120": {"n_people": 120},
    "Long plateau, 600": {"max_years": 35},
}


def estimate_sila_years(visits):
    """Average people's slopes at each value, smooth them, and integrate from the threshold."""
    people = visits.groupby("person")
    centered = visits[["age", "centiloids"]] - people[["age", "centiloids"]].transform("mean")
    sums = centered.mul(centered["age"], axis=0).groupby(visits["person"]).sum()
    slopes = (sums["centiloids"] / sums["age"]).dropna()
    low, high = (people["centiloids"].agg(name)[slopes.index] for name in ("min", "max"))
    grid = np.linspace(low.min(), high.max(), 150)
    covers = (low.to_numpy() <= grid[:, None]) & (grid[:, None] <= high.to_numpy())
    is_sampled = covers.sum(axis=1) >= 2
    grid = grid[is_sampled]
    rates = covers[is_sampled] @ slopes.to_numpy() / covers[is_sampled].sum(axis=1)
    kernel = np.exp(-(((grid - grid[:, None]) / (0.04 * np.ptp(grid))) ** 2) / 2)
    rates = (kernel @ rates / kernel.sum(axis=1)).clip(0.2)
    years = cumulative_trapezoid(1 / rates, grid, initial=0)
    years -= np.interp(THRESHOLD, grid, years)
    # Each person's visits are shifted together along the curve, by least squares.
    shifts = np.linspace(years[0], years[-1], 600)
    expected = np.interp(centered["age"].to_numpy()[:, None] + shifts, years, grid)
    squares = pd.DataFrame((expected - visits[["centiloids"]].to_numpy()) ** 2)
    best = squares.groupby(visits["person"]).transform("sum").to_numpy().argmin(axis=1)
    return centered["age"] + shifts[best]


def compare_clocks(visits):
    clock = fe.fit_marker_clock(
        visits["centiloids"], person=visits["person"], time=visits["age"], threshold=THRESHOLD
    ).scans
    sila = estimate_sila_years(visits)
    truth = visits["years"]
    is_scored = truth.between(0, MAX_SCORED_YEARS)
    is_dated = clock["years"].notna()
    is_covered = truth.between(clock["years_low"], clock["years_high"])
    return {
        "Error, years": (clock["years"] - truth)[is_scored & is_dated].abs().mean(),
        "SILA's error": (sila - truth)[is_scored & is_dated].abs().mean(),
        "Dated": is_dated[is_scored].mean(),
        "Coverage": is_covered[is_scored & is_dated].mean(),
        "Coverage, later": is_covered[(truth > MAX_SCORED_YEARS) & is_dated].mean(),
        "Unaffected above 0": (clock["years"] > 0)[np.isinf(truth)].mean(),
    }


def run_benchmark(seed):
    rows = [
        {"Cohort": name}
        | compare_clocks(fe.simulate.marker_cohort(**options, seed=1000 + N_SEEDS * seed + index))
        for name, options in COHORTS.items()
        for index in range(N_SEEDS)
    ]
    yield pd.DataFrame(rows).groupby("Cohort", sort=False).mean().round(2).reset_index()
