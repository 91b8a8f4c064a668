"""The order of z-score events from `compute_crossing_times`, on z-score SuStaIn's kind of data."""

import gzip
import json
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import fastebm_neuro as fe
from benchmarks import peer
from benchmarks.peer_sets import Z_THRESHOLDS, generate_zscore_dataset

SHAPES = [(5, 1), (10, 1), (5, 2), (10, 2), (5, 3), (10, 3)]  # (n_markers, n_subtypes)
PEER_COLUMNS = {
    "peer_misordered": "Misordered, pySuStaIn",
    "peer_subtype_accuracy": "Subtype accuracy, pySuStaIn",
    "peer_cpu_seconds": "Seconds, pySuStaIn",
}


def compute_misordered_fraction(positions, crossings):
    """Score one subtype's `crossings` against true `positions`. A missing time ranks last."""
    onset = pd.DataFrame(positions, Z_THRESHOLDS).unstack()
    times = crossings.set_index(["feature", "threshold"])["time"]
    return fe.simulate.Simulated(None, None, onset).misordered(times.rank(na_option="bottom"))


def evaluate_dataset(dataset):
    """Fit the true number of subtypes. An unmatched true subtype counts as chance, 0.5."""
    values = pd.DataFrame(dataset["values"])
    is_control = np.equal(dataset["stage"], 0)
    n_subtypes = len(dataset["positions"])
    start = process_time()
    model = fe.fit_subtypes(values, is_control, subtypes=n_subtypes, n_jobs=1)
    crossings = model.compute_crossing_times(Z_THRESHOLDS, unit="raw")
    seconds = process_time() - start
    errors = np.array(
        [
            [compute_misordered_fraction(positions, table) for positions in dataset["positions"]]
            for _, table in crossings.groupby("subtype")
        ]
    )
    fitted_indices, true_indices = linear_sum_assignment(errors)
    labels = model.scans["subtype"].map(dict(zip(fitted_indices + 1, true_indices, strict=True)))
    # `stage` withholds an uncertain subtype, so accuracy is of the assigned patients.
    is_assigned = labels.notna() & ~is_control
    error_sum = errors[fitted_indices, true_indices].sum() + 0.5 * (n_subtypes - len(errors))
    return {
        "Markers": values.shape[1],
        "Subtypes": n_subtypes,
        "Fitted": len(errors),
        "Misordered": error_sum / n_subtypes,
        "Missing times": crossings["time"].isna().mean(),
        "Assigned": is_assigned[~is_control].mean(),
        "Subtype accuracy": (labels == dataset["subtype"])[is_assigned].mean(),
        "Seconds": seconds,
    } | {title: dataset[key] for key, title in PEER_COLUMNS.items() if key in dataset}


def run_benchmark(seed):
    if peer.RESULTS_PATH:
        datasets = json.loads(gzip.decompress(Path(peer.RESULTS_PATH).read_bytes()))
    else:
        rng = np.random.default_rng(seed)
        datasets = [generate_zscore_dataset(*shape, rng) for shape in SHAPES]
    table = pd.DataFrame(map(evaluate_dataset, datasets))
    counts = ["Markers", "Subtypes", "Fitted"]
    means = table.drop(columns=counts).mean().to_frame().T.assign(Markers="Mean")
    yield pd.concat([table.astype(dict.fromkeys(counts, str)), means]).round(3).fillna("")
