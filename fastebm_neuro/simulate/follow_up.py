"""A simulated longitudinal tau-PET study, with time in years."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.simulate.cohort import Simulated
from fastebm_neuro.simulate.heterogeneity import draw_heterogeneity
from fastebm_neuro.simulate.tau_model import (
    AFFECTED_CONTROL_FRACTION,
    CURVE_SHAPES,
    FIRST_EVENT_TIME,
    SUVR_LEVELS,
    add_measurement_effects,
    draw_event_times,
    draw_people,
    get_structure_indices,
    get_subtype_shifts,
    get_suvr_levels,
)

YEARS_PER_TIME_UNIT = 24.0
MAX_VISITS = 4
ANNUAL_CLEARANCE = 0.08  # the fraction of the disease signal that a "declining" person loses
REFERENCE_TRACER = "FTP"
# Normal level, gain on the disease signal, and noise SD, as multiples of the reference tracer's
TRACER_PARAMETERS = {
    "FTP": (1, 1, 1),
    "MK6240": (0.85, 2.2, 1.5),
    "PI2620": (0.95, 0.9, 1.2),
    "RO948": (1.05, 1.3, 1),
}


def follow_up_cohort(
    groups: tuple[int, int, int] = (652, 389, 124),
    *,
    gap: tuple[float, float] = (1.0, 2.5),
    staying: float = 0.55,
    dropout: float = 0.0,
    pace_sd: float = 0.3,
    noise: float = 0.03,
    curve: str = "sigmoid",
    slowing: float = 0.0,
    subtypes: int = 1,
    tracers: Mapping[str, float] | None = None,
    switching: float = 0.0,
    power: float = 1.0,
    carriers_lead: float = 0.0,
    carriers_pace: float = 1.0,
    carriers_advance: float = 0.0,
    heterogeneous: bool = False,
    treated: float = 0.0,
    seed: int = 0,
) -> Simulated:
    """Simulate up to four scans of 64 regions for each invented person.

    Parameters
    ----------
    groups
        The numbers of CN, MCI and dementia participants.
    gap
        The minimum and maximum years between visits.
    staying
        The probability of returning after each visit.
    dropout
        The relative reduction of that probability for the most advanced people.
    pace_sd
        The SD of the log of people's pace.
    noise
        The test-retest SD, as a fraction of each value.
    curve, subtypes
        As for `tau_cohort`. An event is when the curve reaches half of its unit height.
    slowing
        The fraction by which a treatment reduces everyone's pace after their first scan.
    tracers
        The fraction of people with each of "FTP", "MK6240", "PI2620" and "RO948". Advanced people
        are twice as likely to have each tracer after the first.
    switching, power
        The probability that a visit's tracer is drawn again; and the exponent that relates other
        tracers' signal to that of FTP, where 1 is linear.
    carriers_lead, carriers_pace, carriers_advance
        For carriers: the years by which parietal events are earlier, the multiplier of their pace,
        and the years added to their disease time.
    heterogeneous
        Whether patients differ by years along three axes, about 15% have an atypical variant, and
        the young reach more tau. `people` gains `neocortical_score`, `posterior_score`,
        `left_score`, `variant` and `amplitude`. `onset` is for the "typical" variant at scores 0.
    treated
        The fraction of people whose disease time stops at their first scan. Half of them also lose
        8% of their disease signal a year. `people` gains `response`: "untreated", "stable" or
        "declining".
    seed
        The random seed. It fixes the people and the event order, whatever the other arguments.

    Returns
    -------
    Simulated
        With one row per scan. `people` also has `person`, `visit`, `pace`, `carrier` and `tracer`.
        Its `time`, and `onset`, are in years since the first event. A scan's true stage is the
        sum of its row of `passed`.
    """
    if not 0 <= treated <= 1:
        raise UsageError(f"treated must be a fraction from 0 to 1, got {treated!r}.")
    rng = np.random.default_rng([seed, 5])
    # A separate stream, so that the optional effects do not change the other draws.
    option_rng = np.random.default_rng([seed, 8])
    regions = desikan.load_regions().loc[desikan.get_region_set("dk64")]
    structure_indices = get_structure_indices(regions)
    normal, abnormal = get_suvr_levels(structure_indices)
    event_years = draw_event_times(0, 0.65 * YEARS_PER_TIME_UNIT, rng)[structure_indices]
    onsets = event_years + YEARS_PER_TIME_UNIT * get_subtype_shifts(regions, subtypes)
    onsets -= onsets.min(1, keepdims=True)

    people = _draw_participants(groups, pace_sd, rng)
    n_people = len(people)
    people["subtype"] = np.random.default_rng([seed, 7]).integers(subtypes, size=n_people)
    people["carrier"] = option_rng.random(n_people) < 0.4
    people["time"] += carriers_advance * people["carrier"]
    people["pace"] *= carriers_pace ** people["carrier"].to_numpy()
    person_onsets = onsets[people["subtype"]] + rng.normal(0, 0.8, (n_people, len(regions)))
    person_onsets -= carriers_lead * np.outer(people["carrier"], regions["lobe"] == "parietal")
    heights = 1.3 * (abnormal - normal) * rng.lognormal(0, 0.25, (n_people, 1))
    if heterogeneous:
        trait_rng = np.random.default_rng([seed, 9])
        traits, leads = draw_heterogeneity(people["age"].to_numpy(), regions, trait_rng)
        people = people.join(traits)
        person_onsets -= leads
        heights *= traits[["amplitude"]].to_numpy()
    treatment_draws = np.random.default_rng([seed, 10]).random(n_people)
    is_treated = treatment_draws < treated
    is_declining = treatment_draws < treated / 2
    if treated:
        responses = np.where(is_declining, "declining", "stable")
        people["response"] = np.where(is_treated, responses, "untreated")

    tracer_fractions = pd.Series(tracers or {REFERENCE_TRACER: 1.0})
    tracer_names = tracer_fractions.index
    is_enriched = (people[["time"]].to_numpy() > 5) & (tracer_names != tracer_names[0])
    tracer_weights = tracer_fractions.to_numpy() * np.where(is_enriched, 2, 1)
    levels, gains, noise_ratios = _draw_tracer_effects(tracer_names, structure_indices, option_rng)
    exponents = np.where(tracer_names == REFERENCE_TRACER, 0, power - 1)[:, None]
    lag_grid = np.linspace(-0.5, 0.5, 1000)
    half_rise_lag = lag_grid[np.argmax(CURVE_SHAPES[curve](lag_grid) >= 0.5)]

    tracer_index = np.zeros(n_people, int)
    is_enrolled = np.ones(n_people, bool)
    visit_values = []
    visit_people = []
    visit_passed = []
    for visit in range(MAX_VISITS):
        drawn_index = (tracer_weights / option_rng.exponential(size=tracer_weights.shape)).argmax(1)
        is_redrawn = option_rng.random(n_people) < (switching if visit else 1)
        tracer_index = np.where(is_redrawn, drawn_index, tracer_index)
        lags = (people[["time"]].to_numpy().clip(-99) - person_onsets) / (1.3 * YEARS_PER_TIME_UNIT)
        increase = CURVE_SHAPES[curve](lags + half_rise_lag) * heights
        curvature = (increase / 0.6).clip(0.1) ** exponents[tracer_index]
        true_suvr = normal * levels[tracer_index] + gains[tracer_index] * increase * curvature
        # The same seed at every visit makes this noise a random intercept of the person.
        person_rng = np.random.default_rng([seed, 6])
        suvr = add_measurement_effects(true_suvr, people, structure_indices, person_rng)
        retest_noise = 0.8 * rng.normal(size=(n_people, 1)) + 0.6 * rng.normal(size=suvr.shape)
        suvr *= np.exp(noise * retest_noise)
        suvr += (noise_ratios[tracer_index] - 1) * (suvr - true_suvr)
        visit_values.append(suvr[is_enrolled])
        visit_passed.append(lags[is_enrolled] >= 0)
        visit_people.append(
            people.assign(visit=visit, tracer=tracer_names[tracer_index])[is_enrolled]
        )

        severity = (people["time"].to_numpy() / event_years.max()).clip(0, 1)
        is_enrolled &= rng.random(n_people) < staying * (1 - dropout * severity)
        elapsed_years = rng.uniform(*gap, n_people)
        people["age"] += elapsed_years
        people["time"] += elapsed_years * people["pace"] * (1 - slowing) * ~is_treated
        heights *= (1 - ANNUAL_CLEARANCE * is_declining[:, None]) ** elapsed_years[:, None]
    values = pd.DataFrame(np.vstack(visit_values), columns=list(regions.index))
    true_onsets = pd.DataFrame(onsets.T, values.columns)
    passed = pd.DataFrame(np.vstack(visit_passed), columns=values.columns)
    study = Simulated(values, pd.concat(visit_people), true_onsets[0], true_onsets, passed)
    return study.shuffle_axes(rng)


def _draw_participants(
    group_sizes: tuple[int, int, int], pace_sd: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Draw people at baseline, with an identifier, a pace, and `time` in years."""
    people = draw_people(group_sizes, AFFECTED_CONTROL_FRACTION, 1.1, rng)
    return people.assign(
        person=[f"invented-{index:05d}" for index in range(len(people))],
        time=(people["time"] - FIRST_EVENT_TIME) * YEARS_PER_TIME_UNIT,
        pace=rng.lognormal(0, pace_sd, len(people)),
    )


def _draw_tracer_effects(
    tracer_names: pd.Index, structure_indices: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return levels and gains, each (n_tracers, n_regions), and noise ratios (n_tracers, 1)."""
    parameters = np.array([TRACER_PARAMETERS[name] for name in tracer_names])
    levels, gains, noise_ratios = parameters.T[..., None]
    varies_by_region = (tracer_names != REFERENCE_TRACER)[:, None]
    shape = (len(tracer_names), len(SUVR_LEVELS))
    levels = levels * rng.lognormal(0, 0.04 * varies_by_region, shape)[:, structure_indices]
    gains = gains * rng.lognormal(0, 0.08 * varies_by_region, shape)[:, structure_indices]
    return levels, gains, noise_ratios
