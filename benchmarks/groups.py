"""Rejection rates of the between-group tests, under null and alternative hypotheses."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import fastebm_neuro as fe
from benchmarks.pooling import TRACER_FRACTIONS
from benchmarks.timeline import fit_study_timeline
from fastebm_neuro.atlas import desikan

N_COHORTS = 40


@dataclass(frozen=True)
class OrderScenario:
    simulation_options: dict = field(default_factory=dict)
    grouping: str = "carrier"  # a column of `study.people`
    min_carrier_age: float = 0
    extra_carrier_amplitude: float = 0  # as a fraction of the increase over normal
    adjusts_for_group: bool = False


ORDER_SCENARIOS = {
    "Carriers are 4 years further on": OrderScenario({"carriers_advance": 4}),
    "The same, with 300 people": OrderScenario({"carriers_advance": 4, "groups": (168, 100, 32)}),
    "The same, with sudden curves": OrderScenario({"carriers_advance": 4, "curve": "sudden"}),
    "Carriers are older, and a seventh of the people": OrderScenario(min_carrier_age=76),
    "Carriers' uptake rises a third more": OrderScenario(extra_carrier_amplitude=1 / 3),
    "Women and men, with sex as a covariate": OrderScenario(grouping="sex"),
    "Carriers are 4 years further on, and a covariate": OrderScenario(
        {"carriers_advance": 4}, adjusts_for_group=True
    ),
    "Three tracers, compared": OrderScenario({"tracers": TRACER_FRACTIONS}, grouping="tracer"),
    "Heterogeneous: carriers are 4 years further on": OrderScenario(
        {"heterogeneous": True, "carriers_advance": 4}
    ),
    "Heterogeneous: carriers' uptake rises a third more": OrderScenario(
        {"heterogeneous": True}, extra_carrier_amplitude=1 / 3
    ),
    "Heterogeneous: three tracers, compared": OrderScenario(
        {"heterogeneous": True, "tracers": TRACER_FRACTIONS}, grouping="tracer"
    ),
    "Parietal regions lead by three years": OrderScenario({"carriers_lead": 3}),
    "Parietal regions lead by half a year": OrderScenario({"carriers_lead": 0.5}),
}
PACE_SCENARIOS = {
    "Carriers are 4 years further on": {"carriers_advance": 4},
    "Carriers are a fifth faster": {"carriers_pace": 1.2},
}


def run_order_test(name, seed):
    scenario = ORDER_SCENARIOS[name]
    study = fe.simulate.follow_up_cohort(staying=0, seed=seed, **scenario.simulation_options)
    people = study.people
    people = people.assign(carrier=people["carrier"] & (people["age"] > scenario.min_carrier_age))
    increase = study.values - study.values[np.isinf(people["time"])].mean()
    values = study.values + increase.mul(
        scenario.extra_carrier_amplitude * people["carrier"], axis=0
    )
    covariates = study.covariates
    if scenario.adjusts_for_group:
        covariates = covariates.join(people[scenario.grouping])
    model = fe.fit(values, study.is_control, covariates, tracer=people["tracer"], resamples=0)
    answer = fe.validation.group_order(model, people[scenario.grouping])
    discoveries = answer.table.index[answer.table["q_value"] <= 0.05]
    has_lead = "carriers_lead" in scenario.simulation_options
    is_true = (desikan.load_regions()["lobe"][discoveries] == "parietal") & has_lead
    return "Order", name, answer.yes, (~is_true).sum() / max(len(discoveries), 1)


def run_pace_test(name, seed):
    study = fe.simulate.follow_up_cohort(seed=seed, **PACE_SCENARIOS[name])
    answer = fe.validation.group_pace(fit_study_timeline(study), study.people["carrier"])
    return "Pace", name, answer.yes, None


def run_benchmark(seed):
    rows = Parallel(-1)(
        delayed(run_test)(name, cohort_seed)
        for run_test, scenarios in [
            (run_order_test, ORDER_SCENARIOS),
            (run_pace_test, PACE_SCENARIOS),
        ]
        for name in scenarios
        for cohort_seed in range(seed, seed + N_COHORTS)
    )
    table = pd.DataFrame(rows, columns=["Test", "Cohorts", "Differ", "False discovery rate"])
    yield table.groupby(["Test", "Cohorts"], sort=False).mean().round(2).reset_index()
