"""Longitudinal consistency of stages and subtypes."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fastebm_neuro.data.disclosure import DisclosureGuard
from fastebm_neuro.data.input_checks import align_rows
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.validation.answer import (
    SIGNIFICANCE_LEVEL,
    Answer,
    AnswerKind,
    format_p_statement,
)
from fastebm_neuro.validation.metrics import compute_percentile_interval

MIN_PEOPLE = 10
MIN_FOLLOW_UP_YEARS = 0.25
N_RESAMPLES = 200


def follow_up(stages: pd.DataFrame, people: Any, years: Any) -> Answer:
    """Test whether stage increases from each person's first scan to their last.

    Parameters
    ----------
    stages
        The result of `model.stage`.
    people
        The person of each scan.
    years
        The time of each scan in years, such as the age.

    Returns
    -------
    Answer
        Its table has the fractions of people whose stage increases, is stable and decreases, and
        `stages_per_year` with a 95% interval.
    """
    first, last = _select_first_and_last_scans(stages, people, years)
    stage_changes = (last["stage"] - first["stage"]).to_numpy()
    durations = (last["years"] - first["years"]).to_numpy()
    subsets = {
        "everyone": np.ones(len(first), bool),
        "past stage 0": (first["stage"] + last["stage"] > 0).to_numpy(bool),
    }
    guard = DisclosureGuard(len(first))
    rows = {
        name: _summarize_changes(stage_changes[in_subset], durations[in_subset])
        for name, in_subset in subsets.items()
        if guard.try_publish(in_subset)
    }
    table = pd.DataFrame(rows).T.rename_axis("subset")

    n_increased = (stage_changes > 0).sum()
    n_changed = int((stage_changes != 0).sum())
    p_value = bdtrc(n_increased - 1, n_changed, 0.5) if n_increased else 1
    yes = bool(p_value <= SIGNIFICANCE_LEVEL)
    overall = table.iloc[0]
    conclusion = "increased" if yes else "did not increase significantly"
    text = (
        f"Stage {conclusion} at follow-up, with a mean change of {overall['stages_per_year']:.2f} "
        f"stages per year (95% CI {overall['low']:.2f} to {overall['high']:.2f}). Among the "
        f"{len(first):,} participants with staged scans at least {12 * MIN_FOLLOW_UP_YEARS:g} "
        f"months apart, it increased in {overall['fraction_progressed']:.0%}, was stable in "
        f"{overall['fraction_stable']:.0%} and decreased in {overall['fraction_regressed']:.0%} "
        f"(one-sided sign test, {format_p_statement(p_value)})."
    )
    if "subtype" in stages:
        has_subtypes = first["subtype"].notna() & last["subtype"].notna()
        if has_subtypes.sum() >= MIN_GROUP_SIZE:
            stability = (first["subtype"] == last["subtype"])[has_subtypes].mean()
            table["subtype_stability"] = stability
            text += (
                f" Of {has_subtypes.sum():,} with a subtype at both scans, "
                f"{stability:.0%} retained it."
            )
    return Answer(AnswerKind.FOLLOW_UP, "Does stage increase at follow-up?", yes, text, table)


def _select_first_and_last_scans(
    stages: pd.DataFrame, people: Any, years: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the first and last staged scan of each person with follow-up, indexed by person."""
    scans = stages.assign(
        person=np.asarray(align_rows(people, stages, "people")),
        years=np.asarray(align_rows(years, stages, "years"), float),
    )
    scans = scans.dropna(subset=["stage", "person", "years"]).sort_values(["person", "years"])
    first = scans.drop_duplicates("person", keep="first").set_index("person")
    last = scans.drop_duplicates("person", keep="last").set_index("person")
    has_follow_up = last["years"] - first["years"] >= MIN_FOLLOW_UP_YEARS
    if has_follow_up.sum() < MIN_PEOPLE:
        raise InputError(
            f"Follow-up analysis needs {MIN_PEOPLE} people with staged scans at least "
            f"{MIN_FOLLOW_UP_YEARS} years apart, but has {has_follow_up.sum()}."
        )
    return first[has_follow_up], last[has_follow_up]


def _summarize_changes(stage_changes: np.ndarray, durations: np.ndarray) -> dict[str, float]:
    """Return one row of the table, from each person's change in stage and years of follow-up."""
    n_people = len(stage_changes)
    resamples = np.random.default_rng(0).integers(n_people, size=(N_RESAMPLES, n_people))
    rates = stage_changes[resamples].sum(1) / durations[resamples].sum(1)
    low, high = compute_percentile_interval(rates)
    return {
        "people": n_people,
        "fraction_progressed": (stage_changes > 0).mean(),
        "fraction_stable": (stage_changes == 0).mean(),
        "fraction_regressed": (stage_changes < 0).mean(),
        "stages_per_year": stage_changes.sum() / durations.sum(),
        "low": low,
        "high": high,
    }
