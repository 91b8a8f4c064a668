"""False-positive rates and power of the validation tests and of feature selection."""

import numpy as np
import pandas as pd

import fastebm_neuro as fe
from fastebm_neuro import validation
from fastebm_neuro.utils.parallel import map_parallel

N_COHORTS = 100


def fit_cohort(cohort, **options):
    return fe.fit(cohort.values, cohort.is_control, cohort.covariates, **options)


def run_tests(seed):
    rng = np.random.default_rng(seed)
    cohort = fe.simulate.tau_cohort(seed=seed)
    model = fit_cohort(cohort)
    laterality = validation.laterality(model).table.loc["all"]
    left_leading_model = fit_cohort(fe.simulate.tau_cohort(left_lead=0.03, seed=seed), resamples=0)

    def is_progression_detected(elapsed_time):
        follow_up_values = fe.simulate.tau_cohort(later=elapsed_time, seed=seed).values
        retest_noise = rng.normal(0, 0.02, follow_up_values.shape)  # as in the follow-up scans
        baseline_values = cohort.values + retest_noise
        stages = pd.concat(
            [model.stage(scans, cohort.covariates) for scans in (baseline_values, follow_up_values)]
        )
        return validation.follow_up(
            stages, stages.index, np.repeat([0, 2], len(follow_up_values))
        ).yes

    score = pd.DataFrame({"noise": cohort.people["age"] / 10 + rng.normal(size=len(cohort.values))})
    null_association = validation.stage_meaning(model, clinical=score).table.iloc[-1]
    noise_model = fe.fit(rng.normal(size=(300, 64)), np.arange(300) < 150, draws=0, resamples=0)
    permuted_model = fe.fit(cohort.values, rng.permutation(cohort.is_control), draws=0, resamples=0)
    preclinical_events = fit_cohort(
        fe.simulate.tau_cohort(latest=0.4, seed=seed), resamples=0
    ).events
    is_unaffected_region = cohort.onset > 0.6  # nobody has 2% of the full increase
    permuted_regions = cohort.values.set_axis(rng.permutation(cohort.values.columns), axis=1)
    return {
        "Symmetric cohort: the swap test rejects": laterality["p_value"] <= 0.05,
        "Symmetric cohort: the interval misses 0": not laterality["low"] <= 0 <= laterality["high"],
        "Left lead of 0.03: left is found first": validation.laterality(left_leading_model).yes,
        "No time passes: people are said to move forward": is_progression_detected(1e-9),
        "0.05 of the time axis passes: they are": is_progression_detected(0.05),
        "A score that only age sets is tied to stage": null_association["low"]
        * null_association["high"]
        > 0,
        "Shuffled region names are called Braak-like": validation.braak(
            fe.fit(permuted_regions, cohort.is_control, cohort.covariates, resamples=50)
        ).yes,
        "Pure noise is taken for progression": noise_model.events["reached"].any(),
        "Diagnoses are shuffled: something is reached": permuted_model.events["reached"].any(),
        "Preclinical: an untouched region is reached": preclinical_events["reached"][
            is_unaffected_region
        ].any(),
        "Preclinical: one is among the first 8": (
            preclinical_events["rank"][is_unaffected_region] <= 8
        ).any(),
    }


def run_benchmark(seed):
    seeds = range(1000 + N_COHORTS * seed, 1000 + N_COHORTS * (seed + 1))
    rates = pd.DataFrame(map_parallel(run_tests, seeds, "Cohorts", None, use_processes=True)).mean()
    yield rates.round(3).rename_axis("Case").reset_index(name="Share of cohorts")
