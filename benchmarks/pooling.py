"""Pooling of three tracers, against calibration, a tracer covariate and ComBat."""

import io
import subprocess

import numpy as np
import pandas as pd

import fastebm_neuro as fe
from benchmarks import peer

TRACER_FRACTIONS = {"FTP": 0.55, "MK6240": 0.3, "PI2620": 0.15}
N_COHORTS = 6
POWER_BY_LINK = {"Linear": 1, "Convex": 1.3, "Concave": 0.75}
COMBAT_SCRIPT = """
import contextlib, sys, pandas
from neuroHarmonize import harmonizationLearn
table = pandas.read_csv(sys.stdin)
covariates = ["SITE", "age", "female", "mci", "dementia"]
with contextlib.redirect_stdout(sys.stderr):
    values = harmonizationLearn(table.drop(columns=covariates).to_numpy(), table[covariates])[1]
pandas.DataFrame(values).to_csv(sys.stdout, index=False)
"""


def harmonize_with_combat(values, people):
    """Run ComBat, preserving the effects of age, sex and diagnosis."""
    covariates = {
        "SITE": people["tracer"],
        "age": people["age"],
        "female": 1 * (people["sex"] == "F"),
    }
    covariates |= {name.lower(): 1 * (people["diagnosis"] == name) for name in ("MCI", "Dementia")}
    csv_text = values.assign(**covariates).to_csv(index=False)
    process = subprocess.run(
        [peer.PYTHON, "-c", COMBAT_SCRIPT],
        input=csv_text,
        text=True,
        capture_output=True,
        check=True,
    )
    return pd.DataFrame(pd.read_csv(io.StringIO(process.stdout)).to_numpy(), *values.axes)


def evaluate_approaches(seed, power):
    study = fe.simulate.follow_up_cohort(
        tracers=TRACER_FRACTIONS, power=power, staying=0, seed=seed
    )
    values = study.values
    is_control = study.is_control
    covariates = study.covariates
    people = study.people
    options = {"method": "refined", "resamples": 0}
    tracer = people["tracer"]
    true_stages = np.searchsorted(np.sort(study.onset), people["time"])

    def fit_study(rows=slice(None), values=values, covariates=covariates, **extra_options):
        return fe.fit(values[rows], is_control[rows], covariates[rows], **options, **extra_options)

    calibrated = fit_study(tracer == "FTP", tracer="FTP")
    for name in list(TRACER_FRACTIONS)[1:]:
        has_tracer = tracer == name
        calibrated = calibrated.calibrate(
            values[has_tracer], is_control[has_tracer], covariates[has_tracer], tracer=name
        )
    models = {
        "Flortaucipir alone, then calibrated": calibrated,
        "Pooled": fit_study(tracer=tracer),
        "Tracer as a covariate": fit_study(covariates=covariates.assign(tracer=tracer)),
    }
    if peer.PYTHON:
        models["ComBat"] = fit_study(values=harmonize_with_combat(values, people))
    for name, model in models.items():
        stages = (
            model.stage(values, covariates, tracer=tracer) if model is calibrated else model.scans
        )
        errors = (stages["stage"] - true_stages)[
            (true_stages > 0) & (true_stages < len(study.onset))
        ]
        yield {
            "Approach": name,
            "Misordered, %": 100 * study.misordered(model.events["rank"]),
            "Error of stages": errors.abs().mean(),
            "Gap between tracers": np.ptp(errors.groupby(tracer).mean()),
        }


def run_benchmark(seed):
    rows = [
        {"Link": link} | row
        for link, power in POWER_BY_LINK.items()
        for cohort_seed in range(seed, seed + N_COHORTS)
        for row in evaluate_approaches(cohort_seed, power)
    ]
    yield pd.DataFrame(rows).groupby(["Link", "Approach"], sort=False).mean().round(2).reset_index()
