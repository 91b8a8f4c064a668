"""A simulated cross-sectional flortaucipir cohort with a Braak-like order."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.models.constants import ADVANCED_SCAN_FRACTION
from fastebm_neuro.simulate.cohort import Simulated
from fastebm_neuro.simulate.tau_model import (
    AFFECTED_CONTROL_FRACTION,
    CURVE_SHAPES,
    FIRST_EVENT_TIME,
    LAST_EVENT_TIME,
    SUBTYPE_SHIFTS,
    SUVR_LEVELS,
    add_measurement_effects,
    draw_event_times,
    draw_people,
    get_structure_indices,
    get_subtype_shifts,
    get_suvr_levels,
)


def tau_cohort(
    groups: tuple[int, int, int] = (652, 389, 124),
    *,
    regions: str = "dk64",
    curve: str | Sequence[str] = "sigmoid",
    pace_spread: float = 0.0,
    noise_growth: float = 0.0,
    affected_controls: float = AFFECTED_CONTROL_FRACTION,
    left_lead: float = 0.0,
    subtypes: int = 1,
    separation: float = 1.0,
    later: float = 0.0,
    latest: float = 1.1,
    seed: int = 0,
) -> Simulated:
    """Simulate regional SUVR for invented people.

    Most people are unaffected, and some CN are affected. Each person has a random amplitude and
    random event times about the group's. Noise is heavy-tailed and correlated across regions. If
    regions differ in curve or pace, the true onset follows the model's definition of an event:
    half the mean increase in the top 15% of affected people.

    Parameters
    ----------
    groups
        The numbers of CN, MCI and dementia participants.
    regions
        "dk64", "dk68" or "dkt62".
    curve
        "sigmoid", "ramp", "gompertz", "sudden", "accelerating", "two_steps" or "rise_and_fall";
        or a sequence of these, from which each region draws one.
    pace_spread
        The SD of the log of each region's pace.
    noise_growth
        The SD of log-normal noise that multiplies each value's increase.
    affected_controls
        The fraction of CN participants who are affected.
    left_lead
        How much earlier left-hemisphere events are, on a time axis of about 0 to 1.
    subtypes, separation
        The number of equally common subtypes, 1 to 4; and a multiplier of their time shifts.
    later
        Simulate a follow-up scan: advance people by this time at random paces, and add noise.
    latest
        The maximum disease time. Events lie from 0.15 to 0.85, so 0.4 is a preclinical study.
        Later events tie for last in the truth.
    seed
        The random seed.

    Returns
    -------
    Simulated
        The values, the people and the true onsets.
    """
    curve_names = [curve] if isinstance(curve, str) else list(curve)
    _check_arguments(curve_names, regions, subtypes)
    rng = np.random.default_rng(seed)
    # A separate stream, so that the optional effects do not change the other draws.
    option_rng = np.random.default_rng([seed, 3])
    people = draw_people(groups, affected_controls, latest, rng)
    n_people = len(people)
    people["time"] += later * np.random.default_rng([seed, 4]).lognormal(0, 0.3, n_people)
    people["subtype"] = option_rng.integers(subtypes, size=n_people)
    region_table = desikan.load_regions().loc[desikan.get_region_set(regions)]
    structure_indices = get_structure_indices(region_table)
    hemisphere_contrast = np.where(region_table["hemisphere"] == "L", -0.5, 0.5)
    normal, abnormal = get_suvr_levels(structure_indices)
    curve_indices = option_rng.integers(len(curve_names), size=len(SUVR_LEVELS))[structure_indices]
    paces = option_rng.lognormal(0, pace_spread, len(SUVR_LEVELS))[structure_indices]

    def evaluate_curves(lag: np.ndarray) -> np.ndarray:
        return np.choose(curve_indices, [CURVE_SHAPES[name](lag * paces) for name in curve_names])

    event_times = draw_event_times(FIRST_EVENT_TIME, LAST_EVENT_TIME, rng)[structure_indices]
    event_times = event_times + left_lead * hemisphere_contrast
    onsets = event_times + separation * get_subtype_shifts(region_table, subtypes)
    asymmetry = hemisphere_contrast * rng.normal(0, 0.05, (n_people, 1))
    person_onsets = rng.normal(onsets[people["subtype"]] + asymmetry, 0.03)
    finite_times = np.maximum(people[["time"]].to_numpy(), -9)
    increase = evaluate_curves(finite_times - person_onsets) * 1.2 * (abnormal - normal)
    amplitudes = rng.lognormal(0, 0.3, (n_people, 1))
    increase *= amplitudes * option_rng.lognormal(0, noise_growth, increase.shape)
    retest_noise = option_rng.normal(0, 0.02 if later else 0, increase.shape)
    suvr = add_measurement_effects(normal + increase, people, structure_indices, rng, retest_noise)
    if pace_spread or len(curve_names) > 1:
        onsets = _compute_half_rise_times(evaluate_curves, onsets, people["time"].to_numpy())
    features = list(region_table.index)
    true_onsets = pd.DataFrame(onsets.T, features).clip(upper=latest + later)
    values = pd.DataFrame(suvr, columns=features)
    return Simulated(values, people, true_onsets[0], true_onsets).shuffle_axes(rng)


def _check_arguments(curve_names: list[str], regions: str, subtypes: int) -> None:
    unknown_curves = [name for name in curve_names if name not in CURVE_SHAPES]
    if unknown_curves:
        raise UsageError(f"curve must be one of {list(CURVE_SHAPES)}, got {unknown_curves[0]!r}.")
    if regions not in desikan.REGION_SET_EXCLUSIONS:
        accepted = list(desikan.REGION_SET_EXCLUSIONS)
        raise UsageError(f"regions must be one of {accepted}, got {regions!r}.")
    if not 0 < subtypes <= len(SUBTYPE_SHIFTS):
        raise UsageError(f"subtypes must be from 1 to {len(SUBTYPE_SHIFTS)}, got {subtypes!r}.")


def _compute_half_rise_times(
    evaluate_curves: Callable[[np.ndarray], np.ndarray], onsets: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """Return when each curve reaches half of its mean in the most advanced people.

    `onsets` and the result have shape (n_subtypes, n_regions). `times` has shape (n_people,).
    """
    affected_times = np.sort(times[times > 0])
    advanced_times = affected_times[int((1 - ADVANCED_SCAN_FRACTION) * len(affected_times)) :]
    grid = np.linspace(0, 1, 4001)
    half_rise_times = []
    for onset in onsets:
        thresholds = evaluate_curves(advanced_times[:, None] - onset).mean(0) / 2
        half_rise_times.append(np.mean(evaluate_curves(grid[:, None] - onset) < thresholds, axis=0))
    return np.array(half_rise_times)
