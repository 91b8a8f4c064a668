"""Datasets of the kinds that SA-EBM, bebms and z-score SuStaIn are evaluated on.

The peer environment executes this file as a script, which generates datasets with pysaebm or bebms,
fits that tool to them, and prints JSON. `generate_zscore_dataset` needs no peer.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd

N_ITERATIONS = 10_000
Z_THRESHOLDS = (1, 2, 3)
MAX_Z_SCORE = 5
ORDINAL_EXPERIMENTS = [
    f"sn_kjOrdinal{stages}_xnj{values}"
    for stages in ("DM", "Uniform")
    for values in ("Normal", "NonNormal")
]
SAEBM_EXPERIMENTS = [
    *ORDINAL_EXPERIMENTS,
    *(
        f"{times}_kjContinuous{stages}"
        for times in ("sn", "xiNearNormal")
        for stages in ("Uniform", "Beta")
    ),
    "xiNearNormalWithNoise_kjContinuousBeta",
]
BEBMS_EXPERIMENTS = [
    *ORDINAL_EXPERIMENTS,
    *(
        f"sn_kjContinuous{stages}_xnj{values}"
        for stages in ("Uniform", "Beta")
        for values in ("Normal", "NonNormal")
    ),
    "xiNearNormal_kjContinuousBeta_xnjNormal",
]


def generate_zscore_dataset(n_markers, n_subtypes, rng, n_people=800, control_fraction=0.25):
    """Simulate the linear z-score model of Young et al., Nature Communications 2018.

    A marker is piecewise linear in stage: 0 at stage 0, each of Z_THRESHOLDS at its event, and
    MAX_Z_SCORE one stage after the last event. The noise has SD 1. `positions` holds, by subtype
    and marker, the zero-based position of each threshold's event.
    """
    n_events = n_markers * len(Z_THRESHOLDS)
    positions = [
        np.sort(rng.permutation(n_events).reshape(n_markers, -1)) for _ in range(n_subtypes)
    ]
    weights = np.arange(n_subtypes + 1, 1, -1)
    subtype = rng.choice(n_subtypes, n_people, p=weights / weights.sum())
    stage = rng.integers(1, n_events + 1, n_people) * (rng.random(n_people) >= control_fraction)
    values = rng.normal(size=(n_markers, n_people))
    for index, marker in np.ndindex(n_subtypes, n_markers):
        knots = [0, *(positions[index][marker] + 1), n_events + 1]
        is_member = subtype == index
        values[marker, is_member] += np.interp(
            stage[is_member], knots, [0, *Z_THRESHOLDS, MAX_Z_SCORE]
        )
    names = [f"marker_{index}" for index in range(n_markers)]
    return {
        "values": dict(zip(names, values.tolist(), strict=True)),
        "stage": stage.tolist(),
        "subtype": subtype.tolist(),
        "positions": [dict(zip(names, table.tolist(), strict=True)) for table in positions],
    }


def _generate_saebm_datasets(directory, name, seed, n_datasets, parameters):
    from pysaebm import generate

    truth = generate(name, parameters, [200, 500], [0.25], n_datasets, directory, seed)
    for file_stem, file_truth in truth.items():
        long_table = pd.read_csv(f"{directory}/{file_stem}.csv")
        table = long_table.pivot(index="participant", columns="biomarker", values="measurement")
        yield (
            file_stem,
            table,
            long_table.groupby("participant")["diseased"].first(),
            [file_truth["true_order"]],
        )


def _generate_bebms_datasets(directory, name, seed, n_datasets, parameters):
    from bebms import generate

    options = {"n_sub_lo": 1, "subtype_dirichlet_priors": [0.1, 2, 5, 20], "subtype_length_lo": 10}
    truth = generate(name, None, parameters, [500], [0.25], n_datasets, directory, seed, **options)
    for file_stem, file_truth in truth.items():
        table = pd.read_csv(f"{directory}/{file_stem}.csv", index_col="participant")
        diseased = table.pop("diseased")
        orders = [
            dict(zip(table, (ranks + 1).tolist(), strict=True))
            for ranks in file_truth["TRUE_ORDERINGS"]
        ]
        yield file_stem, table, diseased, orders


def _fit_peer_orders(tool, path, n_subtypes):
    if tool == "saebm":
        from pysaebm import run_ebm

        options = {"skip_heatmap": True, "skip_traceplot": True, "save_details": True}
        result = run_ebm(
            "conjugate_priors", path, str(Path(path).parent), n_iter=N_ITERATIONS, **options
        )
        return [result["order_with_highest_ll"]]
    from bebms import run_bebms

    ranks, names = run_bebms(path, n_subtypes, n_iter=N_ITERATIONS, save_results=False)[3:5]
    return [dict(zip(names, subtype_ranks.tolist(), strict=True)) for subtype_ranks in ranks]


def _print_datasets_and_fits(tool, seed, n_datasets):
    import pysaebm

    parameters = str(Path(pysaebm.__file__).parent / "data/params.json")
    datasets = []
    generate_datasets, names = {
        "saebm": (_generate_saebm_datasets, SAEBM_EXPERIMENTS),
        "bebms": (_generate_bebms_datasets, BEBMS_EXPERIMENTS),
    }[tool]
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(sys.stderr):
        for index, name in enumerate(names):
            for file_stem, table, diseased, orders in generate_datasets(
                directory, name, 100 * seed + index, n_datasets, parameters
            ):
                start = perf_counter()
                fitted_orders = _fit_peer_orders(tool, f"{directory}/{file_stem}.csv", len(orders))
                datasets.append(
                    {
                        "experiment": name,
                        "values": table.to_dict("list"),
                        "diseased": diseased.tolist(),
                    }
                    | {
                        "orders": orders,
                        "fitted_orders": fitted_orders,
                        "seconds": perf_counter() - start,
                    }
                )
    print(json.dumps(datasets))


if __name__ == "__main__":
    _print_datasets_and_fits(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
