"""Timeline accuracy by scenario, forecasts against other tools, and the power of trial plans."""

import warnings
from time import perf_counter

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind
from statsmodels.formula.api import mixedlm

import fastebm_neuro as fe
from benchmarks import leaspy_peer

SCENARIOS = {
    "Usual": {},
    "Pace varies twice as much": {"pace_sd": 0.6},
    "Noise of 6%": {"noise": 0.06},
    "The sickest drop out": {"dropout": 0.8},
    "One-year gaps": {"gap": (0.9, 1.1)},
    "Curves that start suddenly": {"curve": "sudden"},
    "Curves that rise in two steps": {"curve": "two_steps"},
    "Curves that rise and fall": {"curve": "rise_and_fall"},
    "500 people": {"groups": (280, 167, 53)},
}
N_COHORTS = 4
N_TRIALS = 500
N_TRIAL_COHORTS = 7
TRIAL_GROUPS = (3912, 2334, 744)  # six times the fitted study
PROTOCOL = {"diagnosis": "MCI", "meta_temporal_suvr": (1.35, None)}
PROTOCOL_QUERY = "diagnosis == 'MCI' and suvr >= 1.35"
LEASPY_OPTIONS = {"n_sources": 7, "n_iterations": 3000}  # the best of those tried
STRUCTURES = """entorhinal fusiform middletemporal precuneus supramarginal superiorparietal
    superiorfrontal precentral"""
REGION_SUBSET = [f"ctx-lh-{name}" for name in STRUCTURES.split()]


def fit_study_timeline(study, rows=slice(None), regions=slice(None)):
    people = study.people[rows]
    return fe.fit_timeline(
        study.values.loc[rows, regions],
        study.is_control[rows],
        study.covariates[rows],
        person=people["person"],
        time=people["age"],
    )


def split_study(study):
    """Return scan masks: half of the people; then affected others' earlier and last scans."""
    people = study.people
    is_train = people["person"].str[-1].astype(int) % 2 == 0
    last = people.groupby("person")["visit"].transform("max")
    is_target = ~is_train & (last > 0) & (people["visit"] == last) & (people["time"] > 0)
    return is_train, people["person"].isin(people["person"][is_target]) & ~is_target, is_target


def forecast_with_timeline(study, is_train, is_history, is_target, regions=slice(None)):
    timeline = fit_study_timeline(study, is_train, regions)
    return forecast_targets(timeline, study, is_history, is_target, regions)


def forecast_targets(timeline, study, is_history, is_target, regions=slice(None)):
    people = study.people
    return timeline.forecast(
        study.values.loc[is_history, regions],
        study.covariates[is_history],
        person=people["person"][is_history],
        time=people["age"][is_history],
        at=people[is_target].set_index("person")["age"],
    )


def forecast_by_carry_forward(study, _, is_history, is_target):
    history = study.people[is_history].sort_values("age")
    last = study.values.loc[history.index].groupby(history["person"]).last()
    return last.loc[study.people["person"][is_target]]


def forecast_with_mixed_model(study, is_train, is_history, is_target):
    """Fit random intercepts and slopes to affected training scans and the history scans."""
    people = study.people
    table = people.assign(since=people["age"] - people.groupby("person")["age"].transform("min"))
    rows = (is_train & np.isfinite(people["time"])) | is_history
    predictions = {}
    for name in REGION_SUBSET:
        data = table.assign(y=study.values[name])[rows]
        with warnings.catch_warnings(action="ignore"):
            result = mixedlm("y ~ since", data, groups="person", re_formula="~since").fit()
        coefficients = (
            pd.DataFrame(result.random_effects).T.loc[people["person"][is_target]].to_numpy()
        )
        coefficients = coefficients + result.fe_params.to_numpy()
        predictions[name] = (
            coefficients[:, 0] + coefficients[:, 1] * table["since"][is_target].to_numpy()
        )
    return pd.DataFrame(predictions)


def compute_forecast_error(predictions, noiseless_study, is_target):
    return np.nanmean(
        np.abs(
            predictions.to_numpy()
            - noiseless_study.values.loc[is_target, predictions.columns].to_numpy()
        )
    )


def evaluate_scenarios(seed):
    rows = []
    for name, options in SCENARIOS.items():
        for cohort_seed in range(seed, seed + N_COHORTS):
            study = fe.simulate.follow_up_cohort(seed=cohort_seed, **options)
            noiseless_study = fe.simulate.follow_up_cohort(
                seed=cohort_seed, **options | {"noise": 0}
            )
            timeline = fit_study_timeline(study)
            events = timeline.events.loc[study.onset.index]
            true_years = study.onset
            people = timeline.people.join(
                study.people.groupby("person")["pace"].first().rename("true")
            )
            people = people.dropna(subset="pace").query("scans > 1")
            row = {
                "Study": name,
                "Error, years": (events["years"] - true_years).abs().mean(),
                "Coverage": true_years.between(events["years_low"], events["years_high"]).mean(),
                "Width": (events["years_high"] - events["years_low"]).mean(),
                "Pace coverage": people["true"]
                .between(people["pace_low"], people["pace_high"])
                .mean(),
            }
            is_train, is_history, is_target = split_study(study)
            forecast = forecast_with_timeline(study, is_train, is_history, is_target)
            observed = study.values[is_target].to_numpy()
            carry_forward_error = compute_forecast_error(
                forecast_by_carry_forward(study, None, is_history, is_target),
                noiseless_study,
                is_target,
            )
            row["Forecast over carried"] = (
                compute_forecast_error(forecast.mean, noiseless_study, is_target)
                / carry_forward_error
            )
            row["Forecast coverage"] = np.mean(
                (forecast.low <= observed) & (observed <= forecast.high)
            )
            rows.append(row)
    return pd.DataFrame(rows).groupby("Study", sort=False).mean().round(2).reset_index()


def compare_forecasters(seed):
    study, noiseless_study = (
        fe.simulate.follow_up_cohort(seed=seed, noise=noise) for noise in (0.03, 0)
    )
    tools = {
        "Timeline, 64 regions": lambda *arguments: forecast_with_timeline(*arguments).mean,
        "Timeline, 8 regions": lambda *arguments: (
            forecast_with_timeline(*arguments, REGION_SUBSET).mean
        ),
        "Carrying forward": forecast_by_carry_forward,
        "Linear mixed model": forecast_with_mixed_model,
    }
    if leaspy_peer.is_installed():
        tools["Leaspy"] = lambda *arguments: leaspy_peer.forecast_with_leaspy(
            *arguments, REGION_SUBSET, **LEASPY_OPTIONS
        )
    rows = []
    masks = split_study(study)
    for name, tool in tools.items():
        start = perf_counter()
        predictions = tool(study, *masks)[REGION_SUBSET]
        rows.append(
            (
                name,
                round(compute_forecast_error(predictions, noiseless_study, masks[2]), 4),
                round(perf_counter() - start, 2),
            )
        )
    return pd.DataFrame(rows, columns=["Tool", "Error, SUVR", "Seconds"])


def simulate_trial_arms(seed, heterogeneous, slowing=0.25):
    """Return the values, covariates and people of new invented participants, by arm."""
    studies = [
        fe.simulate.follow_up_cohort(
            TRIAL_GROUPS,
            gap=(2, 2),
            staying=1,
            slowing=arm_slowing,
            heterogeneous=heterogeneous,
            seed=seed,
        )
        for arm_slowing in (0, slowing)
    ]
    return [(study.values, study.covariates, study.people) for study in studies]


def measure_trial_power(timeline, characteristics, arms, seed):
    """Run trials of the planned size in `arms`, whose visits 0 and 1 are two years apart."""
    model = timeline.model
    rng = np.random.default_rng(seed)
    changes = []
    for values, covariates, people in arms:
        visits = people.query("visit < 2").sort_values(["visit", "person"])
        scans = model.prepare_scans(values.loc[visits.index], covariates.loc[visits.index], None)
        endpoints = timeline.compute_endpoints(scans, person=visits["person"], time=visits["age"])
        endpoints = endpoints.join(model.compute_tau_summaries(scans)["meta_temporal_suvr"])
        is_entry = (visits["visit"] == 0).to_numpy()
        changes.append(endpoints[~is_entry] - endpoints[is_entry].to_numpy())
    entrants = visits[is_entry].assign(
        stage=model.stage(scans.select_rows(is_entry))["stage"].astype(float),
        suvr=endpoints["meta_temporal_suvr"],
    )
    entrants = entrants.reset_index(drop=True).dropna(subset="stage")

    def estimate_power(row):
        rows = entrants.query(row["query"]).index
        samples = [
            rng.choice(arm[row["endpoint"]].iloc[rows].dropna(), (N_TRIALS, row["per_arm"]))
            for arm in changes
        ]
        result = ttest_ind(*samples, axis=1)
        return np.mean((result.pvalue < 0.05) & (result.statistic > 0))

    plan = timeline.plan_trial(0.25, 2, 0.8)
    plan["query"] = plan["stages"].str.replace("-", " <= stage <= ")
    plan["entry"] = "Quarter " + (plan.groupby("stages", sort=False).ngroup() + 1).astype(str)
    smallest = plan.loc[[plan["per_arm"].idxmin()]].assign(entry="Smallest trial", outcome="")
    protocol = timeline.plan_trial(0.25, 2, 0.8, entry=PROTOCOL, characteristics=characteristics)
    protocol = protocol.assign(entry="MCI, SUVR over 1.35", query=PROTOCOL_QUERY)
    plan = pd.concat([plan, protocol, smallest], ignore_index=True).dropna(subset="per_arm")
    return plan.assign(power=plan.apply(estimate_power, axis=1))


def summarize_trial_power(plans):
    table = pd.concat(plans).groupby(["patients", "entry", "outcome"])
    summary = table.agg(
        feasible=("power", "size"),
        per_arm=("per_arm", "median"),
        power=("power", "mean"),
        minimum=("power", "min"),
        maximum=("power", "max"),
    )
    return summary.round(2).reset_index()


def evaluate_trial_plans(seed):
    plans = []
    for patients, heterogeneous in [("Homogeneous", False), ("Heterogeneous", True)]:
        for cohort_seed in range(seed, seed + N_TRIAL_COHORTS):
            study = fe.simulate.follow_up_cohort(seed=cohort_seed, heterogeneous=heterogeneous)
            plan = measure_trial_power(
                fit_study_timeline(study),
                study.people.groupby("person")[["diagnosis"]].first(),
                simulate_trial_arms(cohort_seed, heterogeneous),
                cohort_seed,
            )
            plans.append(plan.assign(patients=patients))
    return summarize_trial_power(plans)


def run_benchmark(seed):
    yield evaluate_scenarios(seed)
    yield evaluate_trial_plans(seed)
    yield compare_forecasters(seed)
