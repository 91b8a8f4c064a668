"""Accuracy against SA-EBM and bebms, on new datasets from their generators."""

import json
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import fastebm_neuro as fe
from benchmarks import peer

N_DATASETS = {"saebm": 1, "bebms": 1}  # for each experiment and size


def generate_datasets(tool, seed):
    script = Path(__file__).with_name("peer_sets.py")
    command = [peer.PYTHON, "-P", script, tool, str(seed), str(N_DATASETS[tool])]
    for entry in json.loads(subprocess.run(command, capture_output=True, check=True).stdout):
        people = pd.DataFrame({"diagnosis": np.where(entry["diseased"], "MCI", "CN")})
        onsets = pd.DataFrame(entry["orders"]).T
        cohort = fe.simulate.Simulated(pd.DataFrame(entry["values"]), people, onsets[0], onsets)
        yield cohort.shuffle_axes(np.random.default_rng(0)), entry


def compute_misordered_percent(cohort, ranks):
    """Match fitted to true subtypes. An unmatched true subtype counts as chance, 50%."""
    truths = [replace(cohort, onset=onset) for _, onset in cohort.onsets.items()]
    errors = np.array([[truth.misordered(rank) for truth in truths] for _, rank in ranks.items()])
    matched_errors = errors[linear_sum_assignment(errors)]
    return 100 * (matched_errors.sum() + 0.5 * (len(truths) - len(matched_errors))) / len(truths)


def evaluate_dataset(cohort, entry, name, fit_functions):
    row = {"Experiment": entry["experiment"]}
    row[name] = compute_misordered_percent(cohort, pd.DataFrame(entry["fitted_orders"]).T)
    for method, fit in fit_functions.items():
        start = perf_counter()
        model = fit(cohort.values, cohort.is_control, n_jobs=1)
        row[method] = compute_misordered_percent(
            cohort, model.ranks if model.subtypes else model.events[["rank"]]
        )
        row.setdefault("Our first, s", perf_counter() - start)
    return row | {"Theirs, s": entry["seconds"]}


def summarize_rows(rows):
    means = pd.DataFrame(rows).groupby("Experiment", sort=False).mean()
    means.loc["All"] = means.mean()
    return means.round(1).reset_index()


def run_benchmark(seed):
    if not peer.PYTHON:
        raise SystemExit("--peer must name a Python interpreter with pysaebm and bebms installed.")
    fit_functions = {
        name: partial(fe.fit, method=name) for name in ("refined", "gmm", "kde", "fastebm")
    }
    yield summarize_rows(
        evaluate_dataset(*dataset, "SA-EBM", fit_functions)
        for dataset in generate_datasets("saebm", seed)
    )
    yield summarize_rows(
        evaluate_dataset(
            cohort,
            entry,
            "bebms",
            {"Ours": partial(fe.fit_subtypes, subtypes=len(entry["orders"]))},
        )
        for cohort, entry in generate_datasets("bebms", seed)
    )
