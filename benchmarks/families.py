"""Families of simulated cohorts on which methods are compared."""

from dataclasses import replace
from functools import partial

import numpy as np

from fastebm_neuro.simulate import network_cohort, sigmoid_cohort, tau_cohort


def simulate_with_missing_values(seed):
    cohort = tau_cohort(seed=seed)
    is_missing = np.random.default_rng(seed).random(cohort.values.shape) < 0.2
    return replace(cohort, values=cohort.values.mask(is_missing))


FAMILIES = {
    "Sigmoids, 1,000 x 10, noise 0.8": partial(sigmoid_cohort, 1000, 10, 0.8),
    "Sigmoids, 500 x 50, noise 0.4": partial(sigmoid_cohort, 500, 50, 0.4),
    "Sigmoids, 100 x 100, noise 0.4": partial(sigmoid_cohort, 100, 100, 0.4),
    "Tau, levelling off": tau_cohort,
    "Tau, still rising": partial(tau_cohort, curve="ramp"),
    "Tau, Gompertz": partial(tau_cohort, curve="gompertz"),
    "Tau, pace differs by region": partial(tau_cohort, pace_spread=0.5),
    "Tau, noise grows with uptake": partial(tau_cohort, noise_growth=0.3),
    "Tau, 35% of controls affected": partial(tau_cohort, affected_controls=0.35),
    "Tau, 20% of cells missing": simulate_with_missing_values,
    "Tau, 120 people": partial(tau_cohort, (65, 40, 15)),
    "Tau, 120 people, still rising": partial(tau_cohort, (65, 40, 15), curve="ramp"),
    "Tau, sudden onset": partial(tau_cohort, curve="sudden"),
    "Tau, accelerating": partial(tau_cohort, curve="accelerating"),
    "Tau, prodromal": partial(tau_cohort, latest=0.65),
    "Tau, preclinical": partial(tau_cohort, latest=0.4),
    "Tau, preclinical, 200 people": partial(tau_cohort, (110, 65, 25), latest=0.4),
}
# These were not used to develop any method.
HELD_OUT_FAMILIES = {
    "Tau, two steps": partial(tau_cohort, curve="two_steps"),
    "Tau, rising then falling": partial(tau_cohort, curve="rise_and_fall"),
    "Tau, shape differs by region": partial(tau_cohort, curve=["sigmoid", "ramp", "sudden"]),
    "Tau, 300 people, all difficulties": partial(
        tau_cohort,
        (170, 95, 35),
        curve=["gompertz", "ramp"],
        pace_spread=0.4,
        noise_growth=0.2,
        affected_controls=0.3,
    ),
    "Network spread": network_cohort,
    "Network spread, prodromal": partial(network_cohort, latest=0.75),
    "Network spread, preclinical": partial(network_cohort, latest=0.55),
}
