"""False-positive rates of the tests of prognosis. Each fitted model is reused with new outcomes."""

import numpy as np
import pandas as pd

import fastebm_neuro as fe

N_MODELS = 4
N_OUTCOMES_PER_MODEL = 25
# The numbers of CN, MCI and dementia participants; and the outcomes' dependence on age, per SD
CASES = {
    "1,165 people, random outcomes": ((652, 389, 124), 0.0),
    "1,165 people, age alone": ((652, 389, 124), 0.7),
    "120 people, age alone": ((60, 40, 20), 0.7),
}


def run_null_tests(model, people, age_effect, rng):
    """Return whether each test rejects at 5%; NaN if it gives no number."""
    count = len(people)
    age = (people["age"] - people["age"].mean()) / people["age"].std()
    event_years = rng.exponential(12, count) / np.exp(age_effect * age)
    follow_up_years = rng.uniform(1, 6, count)
    is_at_risk = people["diagnosis"] != "Dementia"
    prognosis = fe.validation.assess_prognosis(
        model,
        np.minimum(event_years, follow_up_years)[is_at_risk],
        (event_years <= follow_up_years)[is_at_risk],
        strata=people["diagnosis"][is_at_risk],
        shareable=True,
    )
    # Advanced people have a lower intercept and a larger slope variance, but the same mean slope.
    severity = (people["time"] / 20).clip(0, 1).to_numpy()
    slopes = -0.5 * age_effect * age.to_numpy() + rng.normal(0, 0.3 + severity)
    intercepts = rng.normal(28 - 6 * severity, 1.5)
    person, years = np.nonzero(np.arange(6) <= follow_up_years[:, None])
    scores = pd.DataFrame(
        {"score": rng.normal(intercepts[person] + slopes[person] * years)}, people.index[person]
    )
    change = fe.validation.assess_score_slopes(model, scores, pd.Series(years, scores.index))
    table = prognosis.table.reindex(["disease_time", "covariates", "meta_temporal"])
    band_p_values = prognosis.table["p_value"].filter(like="Stage").dropna()
    is_estimated = table["concordance_gain"].notna()
    is_higher = (table["concordance_gain_low"] > 0).astype(float).where(is_estimated)
    is_lower = (table["concordance_gain_high"] < 0).astype(float).where(is_estimated)
    return {
        "Cox test": np.nan if prognosis.p_value is None else float(prognosis.p_value <= 0.05),
        "Cox test, each stage band": (band_p_values <= 0.05).mean(),
        "Slope test": np.nan if change.p_value is None else float(change.p_value <= 0.05),
        "C higher than the covariates'": is_higher["covariates"],
        "C lower than the covariates'": is_lower["covariates"],
        "C higher than the SUVR's": is_higher["meta_temporal"],
        "C lower than the SUVR's": is_lower["meta_temporal"],
        "No hazard ratio": float(prognosis.p_value is None),
    }


def fit_baseline(groups, seed):
    study = fe.simulate.follow_up_cohort(groups, heterogeneous=True, staying=0, seed=seed)
    return fe.fit(study.values, study.is_control, study.covariates, resamples=0), study.people


def run_benchmark(seed):
    rng = np.random.default_rng(seed)
    seeds = range(1000 + N_MODELS * seed, 1000 + N_MODELS * (seed + 1))
    sizes = {groups for groups, _ in CASES.values()}
    fits = {groups: [fit_baseline(groups, model_seed) for model_seed in seeds] for groups in sizes}
    rates = {
        case: pd.DataFrame(
            run_null_tests(model, people, age_effect, rng)
            for model, people in fits[groups]
            for _ in range(N_OUTCOMES_PER_MODEL)
        ).mean()
        for case, (groups, age_effect) in CASES.items()
    }
    yield pd.DataFrame(rates).map("{:.0%}".format).rename_axis("Result").reset_index()
