"""Error rates of the test of a connectome, and recovery of the epicentre, on invented cohorts."""

import numpy as np
import pandas as pd
from scipy.special import expit

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.centroids import compute_centroids

GROUP_SIZES = (200, 150, 60)
N_NULL_COHORTS = 100
N_SPREAD_COHORTS = 30
EARLY_LATEST = 0.45  # the most advanced disease time in an early cohort
REGIONS = pd.Index(desikan.get_region_set("dk64"))
CENTROIDS = compute_centroids(desikan.load_region_atlas()).loc[REGIONS].to_numpy()


def compute_distances(points):
    return np.linalg.norm(points[:, None] - points, axis=2)


def simulate_network_spread(weights, seed, rng, **options):
    epicentre = rng.choice(REGIONS).split("-")[-1]
    cohort = fe.simulate.network_cohort(
        GROUP_SIZES, epicentre=epicentre, connectome=weights, seed=seed, **options
    )
    return fe.fit(cohort.values, cohort.is_control, cohort.covariates), f"ctx-{epicentre}"


def simulate_distance_spread(_, seed, rng):
    weights = np.exp(-compute_distances(CENTROIDS) / rng.uniform(6, 20)) - np.eye(len(REGIONS))
    return simulate_network_spread(pd.DataFrame(weights, REGIONS, REGIONS), seed, rng)


def simulate_early_spread(connectome, seed, rng):
    return simulate_network_spread(connectome, seed, rng, latest=EARLY_LATEST)


def simulate_smooth_order(_, seed, rng):
    """Draw onsets from a Gaussian process with a range of 15 to 60 mm, half of them symmetric."""
    points = np.c_[np.abs(CENTROIDS[:, 0]), CENTROIDS[:, 1:]] if seed % 2 else CENTROIDS
    scaled = compute_distances(points) / rng.uniform(15, 60)
    onsets = rng.multivariate_normal(np.zeros(len(REGIONS)), (1 + scaled) * np.exp(-scaled))
    onsets = 0.1 + 0.7 * (onsets - onsets.min()) / np.ptp(onsets)
    is_control = np.arange(sum(GROUP_SIZES)) < GROUP_SIZES[0]
    times = np.where(is_control, -1, rng.uniform(0, 1.1, len(is_control)))[:, None]
    heights = rng.lognormal(0, 0.25, times.shape)
    values = 1.1 + heights * expit((times - onsets) / 0.1) + rng.normal(0, 0.05, times.shape)
    values = pd.DataFrame(rng.normal(values, 0.06), columns=REGIONS)
    return fe.fit(values, is_control), None


CASES = {
    "Spread by distance": (simulate_distance_spread, N_NULL_COHORTS),
    "A smooth random order": (simulate_smooth_order, N_NULL_COHORTS),
    "Spread by the connectome": (simulate_network_spread, N_SPREAD_COHORTS),
    "The same, in an early cohort": (simulate_early_spread, N_SPREAD_COHORTS),
}


def evaluate_cohort(simulate, seed):
    connectome = fe.simulate.draw_connectome(seed=seed)
    model, epicentre = simulate(connectome, seed, np.random.default_rng(seed))
    try:
        spread = fe.fit_spread(model, connectome)
    except fe.InputError:  # too few regions are reached
        return {}
    result = {
        "Analysed": 1,
        "p ≤ 0.05": spread.p_value <= 0.05,
        "By rewiring alone": spread.networks["p_rewired"].min() <= 0.05,
        "Regions reached": model.events["reached"].sum(),
    }
    if epicentre:
        result["Epicentre first"] = spread.epicentres.index[0] == epicentre
        result["Stated probability"] = spread.epicentres["probability"].iloc[0]
    return result


def run_benchmark(seed):
    rows = []
    for title, (simulate, count) in CASES.items():
        seeds = range(1000 * seed, 1000 * seed + count)
        results = pd.DataFrame([evaluate_cohort(simulate, index) for index in seeds]).astype(float)
        analysed = f"{results.pop('Analysed').count()} of {count}"
        rows.append({"Cohorts": title, "Analysed": analysed, **results.mean().round(2)})
    yield pd.DataFrame(rows).fillna("")
