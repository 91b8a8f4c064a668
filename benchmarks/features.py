"""Wall time of each feature for 1,165 people and ten times as many, by the API and the command."""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

import fastebm_neuro as fe
from benchmarks.pooling import TRACER_FRACTIONS
from benchmarks.speed import NILEARN_SCRIPT, measure_process

GROUP_SIZES = np.array([652, 389, 124])
SCALES = (1, 10)


def measure_api_calls(groups, seed):
    """Return the seconds of each call, by title. Later calls reuse earlier results."""
    seconds = {}

    def measure(title, function, *arguments, **keywords):
        start = perf_counter()
        result = function(*arguments, **keywords)
        seconds[title] = perf_counter() - start
        return result

    study = fe.simulate.follow_up_cohort(groups, heterogeneous=True, seed=seed)
    is_first = study.people["visit"] == 0
    people = study.people[is_first]
    scans = (study.values[is_first], study.covariates[is_first])
    data = (scans[0], study.is_control[is_first], scans[1])
    model = measure("`fit`", fe.fit, *data)
    measure("The progression model, and the fitted scans' stages", lambda: model.scans)
    measure("`stage`", model.stage, *scans)
    measure("`compute_tau_summaries`", model.compute_tau_summaries, *scans)
    measure("`compute_crossing_times`", model.compute_crossing_times, [1, 2, 3], unit="z")
    measure("`group_order`", fe.validation.group_order, model, people["carrier"])
    measure("`fit_spread`", fe.fit_spread, model, fe.simulate.draw_connectome(seed=seed))
    rng = np.random.default_rng(seed)
    event_years = rng.exponential(20, len(people)) / (1 + people["time"].clip(0))
    outcomes = (event_years.clip(upper=5), event_years < 5)
    measure("`assess_prognosis`", fe.validation.assess_prognosis, model, *outcomes)
    for method in ("gmm", "kde", "mallows"):
        measure(f"`fit`, {method}", fe.fit, *data, method=method)

    visits = {"person": study.people["person"], "time": study.people["age"]}
    scans = (study.values, study.covariates)
    data = (study.values, study.is_control, study.covariates)
    timeline = measure("`fit_timeline`", fe.fit_timeline, *data, **visits)
    measure("`predict_years`", timeline.predict_years, *scans, **visits)
    at = visits["time"].groupby(visits["person"]).max() + 2
    measure("`forecast`", timeline.forecast, *scans, **visits, at=at)
    measure("`plan_trial`, by criteria", timeline.plan_trial, entry={"stage": (5, 30)})
    pairs = dict(zip(model.order[:-10], model.order[10:], strict=True))
    measure("`compute_lags`", timeline.compute_lags, pairs)
    measure("`group_pace`", fe.validation.group_pace, timeline, study.people["carrier"])

    marker = fe.simulate.marker_cohort(sum(groups), seed=seed)
    visits = {"person": marker["person"], "time": marker["age"]}
    measure("`fit_marker_clock`", fe.fit_marker_clock, marker["centiloids"], **visits, threshold=25)
    study = fe.simulate.follow_up_cohort(groups, tracers=TRACER_FRACTIONS, staying=0, seed=seed)
    data = (study.values, study.is_control, study.covariates)
    measure("`fit`, pooling three tracers", fe.fit, *data, tracer=study.people["tracer"])
    cohort = fe.simulate.tau_cohort(groups, subtypes=4, seed=seed)
    data = (cohort.values, cohort.is_control, cohort.covariates)
    measure("`fit_subtypes`, of four", fe.fit_subtypes, *data)
    measure("The same, dirichlet", fe.fit_subtypes, *data, method="dirichlet")
    return seconds


def measure_commands(groups, seed):
    program = Path(sys.executable).with_name("fastebm-neuro")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        truth = fe.simulate.write_adni_export(
            directory / "adni", groups, centiloids=True, clinical_follow_up=True, seed=seed
        )
        fe.simulate.draw_connectome(truth.onset, seed=seed).to_csv(directory / "links.csv")
        return {
            f"`{options}`": measure_process([program, "adni", *options.split()], directory)[0]
            for options in [
                "out group",
                "out group --no-figures",
                "out group --no-figures --subtypes auto",
                "out group --clock CENTILOIDS=25 --connectome links.csv --groups sex",
                "staged participant --model out/model.json --forecast 2",
            ]
        } | {
            "nilearn, drawing the main figure alone": measure_process(
                [sys.executable, "-c", NILEARN_SCRIPT], directory, MPLBACKEND="agg"
            )[0]
        }


def run_benchmark(seed):
    measure_api_calls((200, 150, 80), seed)  # loads the compiled code
    for title, measure in [("Call", measure_api_calls), ("Command", measure_commands)]:
        columns = {
            f"{scale * GROUP_SIZES.sum():,} people": measure(tuple(scale * GROUP_SIZES), seed)
            for scale in SCALES
        }
        yield pd.DataFrame(columns).round(2).rename_axis(title).reset_index()
