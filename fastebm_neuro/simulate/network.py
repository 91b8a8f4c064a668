"""A simulated cohort in which tau grows locally and spreads over a network."""

import numpy as np
import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.centroids import compute_centroids
from fastebm_neuro.exceptions import UsageError, format_suggestion
from fastebm_neuro.simulate.cohort import Simulated
from fastebm_neuro.simulate.tau_model import (
    AFFECTED_CONTROL_FRACTION,
    FIRST_EVENT_TIME,
    LAST_EVENT_TIME,
    add_measurement_effects,
    draw_people,
    get_structure_indices,
    get_suvr_levels,
)

N_TIME_POINTS = 400  # from seeding to a person's scan
DECAY_LENGTH_MM = 9.0  # connection weights decay exponentially with distance
SPREAD_RATE = 0.01  # as a fraction of the typical growth rate
TRACT_DECAY_LENGTH_MM = 25.0  # likewise, in `draw_connectome`
ONSET_DECAY = 0.3  # in SDs of the onsets
DENSITY = 0.3  # the fraction of pairs of regions that are connected
INITIAL_LOAD = 1e-3  # in the epicentre, as a fraction of capacity


def network_cohort(
    groups: tuple[int, int, int] = (652, 389, 124),
    *,
    epicentre: str = "entorhinal",
    connectome: pd.DataFrame | None = None,
    latest: float = 1.1,
    seed: int = 0,
) -> Simulated:
    """Simulate SUVR in 64 regions, with logistic growth and spread along invented connections.

    Connection weights are random and decay with the distance between regions. A region's true
    onset is when the typical person reaches half of its capacity.

    Parameters
    ----------
    groups
        The numbers of CN, MCI and dementia participants.
    epicentre
        The region that is seeded, in both hemispheres.
    connectome
        Symmetric weights by region name, such as from `draw_connectome`, to use instead.
    latest
        As for `tau_cohort`.
    seed
        The random seed.

    Returns
    -------
    Simulated
        The values, the people and the true onsets.
    """
    regions = desikan.load_regions().loc[desikan.get_region_set("dk64")]
    is_epicentre = (regions["structure"] == epicentre).to_numpy()
    if not is_epicentre.any():
        suggestion = format_suggestion(epicentre, regions["structure"])
        raise UsageError(
            f"epicentre must be a dk64 region such as 'entorhinal', got {epicentre!r}{suggestion}."
        )
    rng = np.random.default_rng([seed, 5])
    people = draw_people(groups, AFFECTED_CONTROL_FRACTION, latest, rng)
    connectivity = _draw_weights(regions.index, DECAY_LENGTH_MM, rng)
    if connectome is not None:
        connectivity = connectome.loc[regions.index, regions.index].to_numpy(float)
    connectivity = SPREAD_RATE * connectivity / connectivity.sum(axis=1).mean()
    typical_rates = rng.lognormal(0, 0.08, len(regions))

    # Rescale time so that the typical person's events span the same range as in `tau_cohort`.
    grid = np.linspace(0, 60, 601)
    typical_loads = _integrate_spread(
        typical_rates[None], connectivity, is_epicentre, grid[:, None]
    )
    half_times = np.array([np.interp(0.5, loads, grid) for loads in typical_loads[:, 0].T])
    time_scale = np.ptp(half_times) / (LAST_EVENT_TIME - FIRST_EVENT_TIME)
    since_first_event = time_scale * (people["time"].to_numpy() - FIRST_EVENT_TIME)
    times = np.linspace(0, (half_times.min() + since_first_event).clip(0), N_TIME_POINTS)
    rates = typical_rates * rng.lognormal(0, 0.05, (len(people), len(regions)))
    loads = _integrate_spread(rates, connectivity, is_epicentre, times, last_only=True)[0]

    structure_indices = get_structure_indices(regions)
    normal, abnormal = get_suvr_levels(structure_indices)
    increase = loads * 1.4 * (abnormal - normal) * rng.lognormal(0, 0.3, (len(people), 1))
    suvr = add_measurement_effects(normal + increase, people, structure_indices, rng)
    values = pd.DataFrame(suvr, columns=list(regions.index))
    onset = pd.Series(
        FIRST_EVENT_TIME + (half_times - half_times.min()) / time_scale, values.columns
    )
    return Simulated(values, people, onset.clip(upper=latest)).shuffle_axes(rng)


def draw_connectome(onset: pd.Series | None = None, *, seed: int = 0) -> pd.DataFrame:
    """Invent a sparse connectome of the 68 cortical regions, alike in the two hemispheres.

    Parameters
    ----------
    onset
        By region. If given, regions with similar onsets are connected more strongly.
    seed
        The random seed.

    Returns
    -------
    DataFrame
        Symmetric weights by region name, which decay with distance.
    """
    regions = desikan.load_cortex()
    rng = np.random.default_rng([seed, 11])
    weights = _draw_weights(regions.index, TRACT_DECAY_LENGTH_MM, rng)
    structures = pd.factorize(regions["structure"])[0]
    tracts = np.triu(rng.normal(0, 1.2, (structures.max() + 1,) * 2))
    weights = weights * np.exp(tracts + tracts.T)[np.ix_(structures, structures)]
    if onset is not None:
        times = (onset / onset.std()).reindex(regions.index).fillna(0).to_numpy()
        weights *= np.exp(-np.abs(times[:, None] - times) / ONSET_DECAY)
    weights *= weights >= np.quantile(weights, 1 - DENSITY)
    return pd.DataFrame(weights / weights.max(), regions.index, regions.index)


def _draw_weights(names: pd.Index, decay_length: float, rng: np.random.Generator) -> np.ndarray:
    """Draw symmetric log-normal weights (n_regions, n_regions) that decay with distance in mm."""
    centroids = compute_centroids(desikan.load_region_atlas()).loc[names].to_numpy()
    distances = np.linalg.norm(centroids[:, None] - centroids, axis=2)
    weights = np.triu(np.exp(-distances / decay_length) * rng.lognormal(0, 1, distances.shape), 1)
    return weights + weights.T


def _integrate_spread(
    rates: np.ndarray,
    connectivity: np.ndarray,
    is_epicentre: np.ndarray,
    times: np.ndarray,
    *,
    last_only: bool = False,
) -> np.ndarray:
    """Return tau loads from 0 to 1 by Euler's method, shape (n_times, n_people, n_regions).

    `rates` has shape (n_people, n_regions), and `times` (n_times, n_people). With `last_only`, only
    the final time is returned.
    """
    load = np.tile(INITIAL_LOAD * is_epicentre, (len(rates), 1))
    loads = [load]
    for step in np.diff(times, axis=0):
        load = load + step[:, None] * (1 - load) * (rates * load + load @ connectivity)
        loads = [load] if last_only else [*loads, load]
    return np.array(loads)
