"""Accuracy of the order, stages and timeline in heterogeneous patients, on held-out people."""

from functools import partial

import numpy as np
import pandas as pd

import fastebm_neuro as fe
from benchmarks.timeline import (
    compute_forecast_error,
    fit_study_timeline,
    forecast_by_carry_forward,
    forecast_targets,
    split_study,
)
from fastebm_neuro.simulate.heterogeneity import TYPICAL_VARIANT

N_COHORTS = 5
GROUP_SIZES = (1304, 778, 248)  # half are fitted, and half held out
TREATED_FRACTION = 0.15
AXES = ("neocortical", "posterior", "left")
MID_STAGES = (8, 56)  # differences in timing are not visible at either end


def evaluate_orders(study, model, is_train):
    rows = is_train & (study.people["visit"] == 0)
    data = study.values[rows], study.is_control[rows], study.covariates[rows]
    refined = fe.fit(*data, method="refined", n_jobs=1)
    for name, events in {"fastebm": model.events, "refined": refined.events}.items():
        yield f"Misordered pairs, {name}", study.misordered(events["rank"])
        yield f"Coverage of ranks, {name}", study.compute_coverage(events)


def evaluate_stages(study, model, is_train):
    """Score held-out first scans that have passed an event."""
    rows = ~is_train & (study.people["visit"] == 0) & study.passed.any(axis=1)
    data = study.values[rows], study.covariates[rows]
    passed = study.passed[rows]
    true_stage = passed.sum(axis=1)
    stages = model.stage(*data)
    is_misclassified = (model.predict_event_probabilities(*data)[passed.columns] > 0.5) != passed
    is_covered = true_stage.between(stages["stage_low"], stages["stage_high"])
    is_flagged = stages["flag"].notna()
    metrics = pd.DataFrame(
        {
            "Error of stage": (stages["stage"] - true_stage).abs(),
            "Coverage of stage": is_covered,
            "Width of its interval": stages["stage_high"] - stages["stage_low"],
            "Regions misclassified": is_misclassified.mean(axis=1),
        }
    )
    metrics = metrics[~is_flagged].reindex(metrics.index).assign(**{"Flagged scans": is_flagged})
    is_atypical = study.people["variant"][rows] != TYPICAL_VARIANT
    for name, values in metrics.astype(float).items():
        yield f"{name}, all", values.mean()
        yield f"{name}, atypical", values[is_atypical].mean()


def evaluate_pattern_scores(study, model, is_train):
    """Regress each true score on the predicted ones, in mid-stage scans of the typical variant."""
    people = study.people
    rows = ~is_train & (people["visit"] == 0) & (people["variant"] == TYPICAL_VARIANT)
    rows &= study.passed.sum(axis=1).between(*MID_STAGES)
    scores = model.predict_pattern_scores(study.values[rows], study.covariates[rows])
    design = scores.dropna().assign(intercept=1.0)
    yield "Patterns fitted", scores.shape[1]
    for axis in AXES:
        true_scores = people[f"{axis}_score"][design.index]
        residuals = true_scores - design @ np.linalg.lstsq(design, true_scores)[0]
        variance = (residuals**2).sum() / (len(design) - design.shape[1])
        yield f"Adjusted R², {axis} axis", 1 - variance / true_scores.var()


def summarize_years(name, estimates, true_years):
    """Yield the error and coverage of `estimates` that are present, and the missing fraction."""
    yield f"Missing years, {name}", estimates["years"].isna().mean()
    estimates = estimates.dropna(subset="years")
    true_years = true_years[estimates.index]
    is_covered = true_years.between(estimates["years_low"], estimates["years_high"])
    yield f"Error of years, {name}", (estimates["years"] - true_years).abs().mean()
    yield f"Coverage of years, {name}", is_covered.mean()


def evaluate_years(study, timeline, is_train):
    yield from summarize_years("events", timeline.events, study.onset)
    people = study.people[~is_train]
    estimates = timeline.predict_years(
        study.values[~is_train],
        study.covariates[~is_train],
        person=people["person"],
        time=people["age"],
    )
    is_in_range = people["time"].between(0, study.onset.max())
    yield from summarize_years("scans", estimates[is_in_range], people["time"])


def evaluate_forecasts(study, noiseless_study, timeline):
    masks = split_study(study)
    _, is_history, is_target = masks
    forecast = forecast_targets(timeline, study, is_history, is_target)
    error, baseline_error = (
        compute_forecast_error(predictions, noiseless_study, is_target)
        for predictions in (forecast.mean, forecast_by_carry_forward(study, *masks))
    )
    observed = study.values.loc[is_target, forecast.mean.columns].to_numpy()
    is_covered = (forecast.low <= observed) & (observed <= forecast.high)
    yield "Forecast error over carrying forward", error / baseline_error
    yield "Coverage of forecasts", is_covered[forecast.mean.notna()].astype(float).mean(axis=None)


def compute_length_ratio(study, timeline):
    """Return the SD of the events' estimated years over that of their true years."""
    years = timeline.events["years"].dropna()
    return years.std() / study.onset[years.index].std()


def evaluate_cohort(seed):
    simulate = partial(fe.simulate.follow_up_cohort, GROUP_SIZES, heterogeneous=True, seed=seed)
    study = simulate()
    is_train = split_study(study)[0]
    timeline = fit_study_timeline(study, is_train)
    yield from evaluate_orders(study, timeline.model, is_train)
    yield from evaluate_stages(study, timeline.model, is_train)
    yield from evaluate_pattern_scores(study, timeline.model, is_train)
    yield from evaluate_years(study, timeline, is_train)
    yield from evaluate_forecasts(study, simulate(noise=0), timeline)
    yield "Length over the true length", compute_length_ratio(study, timeline)
    study = simulate(treated=TREATED_FRACTION)
    timeline = fit_study_timeline(study, split_study(study)[0])
    yield f"The same, {TREATED_FRACTION:.0%} treated", compute_length_ratio(study, timeline)


def run_benchmark(seed):
    seeds = range(N_COHORTS * seed, N_COHORTS * (seed + 1))
    results = pd.DataFrame([dict(evaluate_cohort(cohort_seed)) for cohort_seed in seeds])
    summary = results.agg(["mean", "min", "max"]).T.rename(columns=str.capitalize)
    yield summary.round(3).rename_axis("Measure").reset_index()
