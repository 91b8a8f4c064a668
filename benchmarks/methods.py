"""Misordered pairs for each method, on every family of cohort."""

import pandas as pd
from tqdm import tqdm

import fastebm_neuro as fe
from benchmarks import peer
from benchmarks.families import FAMILIES, HELD_OUT_FAMILIES

N_SEEDS = 5


def evaluate_methods(cohort, include_peer):
    data = cohort.values, cohort.is_control, cohort.covariates
    model = fe.fit(*data)
    refined_events = fe.fit(*data, method="refined").events
    ranks = {"Refined": refined_events["rank"], "FastEBM": model.events["rank"]}
    ranks["As published"] = fe.fit(*data, as_published=True, resamples=0).events["rank"]
    ranks["Sorting by mean"] = -model.zscores[~cohort.is_control].mean()
    if include_peer:
        peer_result = peer.fit_pyebm("debm", model.zscores, cohort.people["diagnosis"])
        if peer_result:
            ranks["DEBM, first cohort"] = peer_result.ranks
    return {name: cohort.misordered(rank) for name, rank in ranks.items()} | {
        "Reached": model.events["reached"].mean(),
        "Refined coverage": cohort.compute_coverage(refined_events),
        "FastEBM coverage": cohort.compute_coverage(model.events),
    }


def run_benchmark(seed):
    rows = [
        {"Family": name}
        | evaluate_methods(simulate(seed=1000 + N_SEEDS * seed + index), index == 0)
        for name, simulate in tqdm(
            (FAMILIES | HELD_OUT_FAMILIES).items(), disable=None, leave=False
        )
        for index in range(N_SEEDS)
    ]
    yield pd.DataFrame(rows).groupby("Family", sort=False).mean().round(3).reset_index()
