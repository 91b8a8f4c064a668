"""Cross-validation of the timeline's forecasts."""

from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.input_checks import to_control_mask
from fastebm_neuro.data.scans import MIN_GROUP_SIZE, Scans
from fastebm_neuro.estimators.arguments import build_fit_scans, get_settings
from fastebm_neuro.estimators.fit_timeline import FittedTimeline, fit_timeline
from fastebm_neuro.estimators.timeline import check_person_and_time
from fastebm_neuro.preprocessing.pooling import pool_scans
from fastebm_neuro.validation.answer import Answer, AnswerKind

N_FOLDS = 3


def held_out_forecasts(
    values: Any, is_control: Any, covariates: Any = None, *, person: Any, time: Any, **options: Any
) -> Answer:
    """Forecast each person's last scan from their earlier ones, with a timeline of other people.

    Parameters
    ----------
    values, is_control, covariates, person, time, **options
        As for `fit_timeline`, except that `subtypes` is not taken from the settings of `values`.

    Returns
    -------
    Answer
        Its table has the mean absolute `error` in SDs of the controls, the `carry_forward_error`
        of repeating the previous scan, and the `coverage` of the 95% prediction intervals. Both
        errors include the last scan's measurement noise.
    """
    scans = build_fit_scans(
        values, covariates, options.pop("tracer", None), options.pop("cohort", None)
    )
    # As in the other refits, the default is the overall order without rank intervals.
    options = {"subtypes": None, "resamples": 0, "seed": get_settings(values).seed} | options
    control_mask = to_control_mask(is_control, values)
    person, time = check_person_and_time(person, time, values)
    scans = pool_scans(scans, control_mask, person)
    person_index, person_ids = pd.factorize(person, sort=True)
    rng = np.random.default_rng(options["seed"])
    fold_index = rng.permutation(len(person_ids))[person_index] % N_FOLDS
    is_last = time == pd.Series(time).groupby(person_index).transform("max").to_numpy()
    has_follow_up = np.bincount(person_index)[person_index] > 1

    fold_scores = []
    for fold in range(N_FOLDS):
        is_train = fold_index != fold
        timeline = fit_timeline(
            scans.select_rows(is_train),
            control_mask[is_train],
            person=person[is_train],
            time=time[is_train],
            **options,
        )
        is_test = has_follow_up & ~is_train
        fold_scores.append(
            _score_forecasts(timeline, scans, person, time, is_test & ~is_last, is_test & is_last)
        )
    scores = pd.concat(fold_scores)
    groups = scores.groupby(np.where(scores.pop("is_staged"), "Past stage 0", "At stage 0"))
    table = groups.mean().assign(people=groups.size()).rename_axis("group")
    error_ratio = scores["error"].mean() / scores["carry_forward_error"].mean()
    yes = bool(error_ratio < 1)
    text = (
        f"In {len(scores):,} held-out participants, the forecasts' mean absolute error was "
        f"{error_ratio:.0%} of that of last observation carried forward, and "
        f"{scores['coverage'].mean():.0%} of the values lay inside the 95% prediction intervals."
    )
    question = "Do forecasts generalise to held-out people?"
    return Answer(
        AnswerKind.FORECASTS, question, yes, text, table[table["people"] >= MIN_GROUP_SIZE]
    )


def _score_forecasts(
    timeline: FittedTimeline,
    scans: Scans,
    person: np.ndarray,
    time: np.ndarray,
    is_history: np.ndarray,
    is_target: np.ndarray,
) -> pd.DataFrame:
    """Forecast the `is_target` scans from the `is_history` scans; return one row per person."""
    values = scans.values.reset_index(drop=True)
    history = scans.select_rows(is_history)
    target_people = person[is_target]
    forecast = timeline.forecast(
        history,
        person=person[is_history],
        time=time[is_history],
        at=pd.Series(time[is_target], target_people),
    )
    sorted_history = values[is_history].iloc[np.argsort(time[is_history])]
    carried_forward = sorted_history.groupby(person[sorted_history.index]).last().loc[target_people]
    observed = values[is_target].set_axis(target_people)
    observed = observed.where(carried_forward.notna() & forecast.mean.notna())
    adjustment = timeline.model.adjustment
    control_sd = pd.Series(adjustment.scale, adjustment.features)
    stages = timeline.model.stage(history)["stage"].astype(float)
    is_covered = (forecast.low <= observed) & (observed <= forecast.high)
    return pd.DataFrame(
        {
            "is_staged": stages.groupby(person[is_history]).max() > 0,
            "error": ((forecast.mean - observed) / control_sd).abs().mean(axis=1),
            "carry_forward_error": ((carried_forward - observed) / control_sd).abs().mean(axis=1),
            "coverage": is_covered.sum(axis=1) / observed.count(axis=1),
        }
    ).dropna()
