"""An invented cohort in the layout of ADNI's downloads, with their typical data problems."""

from pathlib import Path

import numpy as np
import pandas as pd

from fastebm_neuro.simulate.cohort import Simulated
from fastebm_neuro.simulate.marker import CURVES
from fastebm_neuro.simulate.tau import tau_cohort
from fastebm_neuro.simulate.tau_model import DIAGNOSTIC_GROUPS

ANNUAL_PROGRESSION = 0.04  # in units of disease time, at the typical pace
# Each subcortical structure is simulated as the mean of two cortical regions.
SUBCORTICAL_NEIGHBORS = {
    "amygdala": ("entorhinal", "temporalpole"),
    "hippocampus": ("entorhinal", "parahippocampal"),
}


def write_adni_export(
    output_directory: str | Path,
    groups: tuple[int, int, int] = (672, 401, 128),
    *,
    centiloids: bool = False,
    clinical_follow_up: bool = False,
    seed: int = 0,
) -> Simulated:
    """Write invented tau, DXSUM, PTDEMOG, amyloid, APOERES and MMSE tables.

    Parameters
    ----------
    output_directory
        The directory to write to. It is created if needed.
    groups
        The numbers of CN, MCI and dementia participants.
    centiloids
        Also write a table of repeat centiloids, many of them at visits with no tau scan.
    clinical_follow_up
        Write up to five annual diagnoses and MMSE scores after the first scan. The hazard of
        conversion and the decline in MMSE follow each person's disease time and pace.
    seed
        The random seed.

    Returns
    -------
    Simulated
        The first scan of each person who meets the selection rule, indexed by participant id.
    """
    cohort = tau_cohort(groups, regions="dk68", seed=seed)
    rng = np.random.default_rng([seed, 2])
    n_people = len(cohort.people)
    # Site 999 and RIDs from 90001 mark the people as invented.
    people = cohort.people.assign(RID=90_001 + np.arange(n_people))
    people["PTID"] = "999_S_" + people["RID"].astype(str)
    people["date"] = pd.Timestamp("2017-03-01") + _to_days(rng.integers(1800, size=n_people))
    exclusion_draws = rng.random(n_people)
    fails_qc = exclusion_draws < 0.015
    lacks_diagnosis = exclusion_draws > 0.985
    is_eligible = ~fails_qc & ~lacks_diagnosis
    has_follow_up = is_eligible & (rng.random(n_people) < 0.35)
    has_other_tracer = rng.random(n_people) < 0.05
    # Days from the scan. A visit 290 days later is outside the default matching window.
    visit_days = np.where(lacks_diagnosis, 290, rng.integers(-120, 60, n_people))

    follow_up = tau_cohort(groups, regions="dk68", later=2 * ANNUAL_PROGRESSION, seed=seed)
    follow_up_values = follow_up.values
    baseline_scans = _build_scan_table(people, cohort.values, "bl", 0)
    follow_up_scans = _build_scan_table(people, follow_up_values, "m24", 730)
    other_tracer_scans = _build_scan_table(people, follow_up_values**1.5, "m48", 1460)
    scans = [
        baseline_scans.assign(qc_flag=np.where(fails_qc, 0, 2)),
        follow_up_scans[has_follow_up],
        other_tracer_scans.assign(TRACER="MK6240")[has_other_tracer],
    ]
    baseline_visits = _build_visit_table(people, "bl", visit_days)
    visits = pd.concat([baseline_visits, _build_visit_table(people, "m24", 715)[has_follow_up]])
    diagnosis_codes = DIAGNOSTIC_GROUPS.index.get_indexer(people["diagnosis"]) + 1

    is_affected = np.isfinite(people["time"])
    is_amyloid_positive = rng.random(n_people) < np.where(is_affected, 0.95, 0.15)
    mmse = _draw_mmse(people["time"], rng)
    has_e4 = rng.random(n_people) < np.where(is_affected, 0.6, 0.25)
    amyloid = _build_visit_table(people, "bl", 20).rename(columns={"EXAMDATE": "SCANDATE"})
    genotypes = np.where(has_e4, "3/4", "3/3")
    tables = {
        "UCBERKELEY_TAU_6MM": pd.concat(scans),
        "DXSUM": visits.assign(DIAGNOSIS=diagnosis_codes[visits.index]),
        "PTDEMOG": _draw_demographics(people, rng),
        "APOERES": people[["PTID", "RID"]].assign(VISCODE="sc", GENOTYPE=genotypes),
        "AMYLOID": amyloid.assign(AMYLOID_STATUS=is_amyloid_positive.astype(int)),
        "MMSE": baseline_visits.assign(MMSCORE=mmse),
    }
    if clinical_follow_up:
        annual_change = (follow_up.people["time"].clip(0) - people["time"].clip(0)) / 2
        later_visits = _draw_clinical_visits(
            people, diagnosis_codes, annual_change, has_follow_up, np.random.default_rng([seed, 11])
        )
        baseline_diagnoses = baseline_visits.assign(DIAGNOSIS=diagnosis_codes)
        tables["DXSUM"] = pd.concat([baseline_diagnoses, later_visits.drop(columns="MMSCORE")])
        tables["MMSE"] = pd.concat([tables["MMSE"], later_visits.drop(columns="DIAGNOSIS")])
    if centiloids:
        tables["CENTILOIDS"] = _draw_centiloids(people, is_amyloid_positive, rng)
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        path = Path(output_directory, f"{name}_invented.csv")
        table.sort_values("RID", kind="stable").to_csv(path, index=False, date_format="%Y-%m-%d")
    ids = ("sub-ADNI" + people["PTID"].str.replace("_", ""))[is_eligible].rename("participant_id")
    values = cohort.values[is_eligible].set_axis(ids)
    return Simulated(values, people[is_eligible].set_axis(ids), cohort.onset)


def _to_days(days: int | np.ndarray | pd.Series) -> pd.Series:
    return pd.to_timedelta(days, unit="D")


def _build_scan_table(
    people: pd.DataFrame, values: pd.DataFrame, visit_code: str, days_after_baseline: int
) -> pd.DataFrame:
    """Return one row per person, with the columns of ADNI's tau table."""
    metadata = people[["PTID", "RID"]].assign(
        VISCODE2=visit_code,
        SCANDATE=people["date"] + _to_days(days_after_baseline),
        SITEID=people["RID"] % 12 + 1,
        qc_flag=2,
        TRACER="FTP",
        INFERIORCEREBELLUM_SUVR=1,
    )
    subcortical = {}
    for side, prefix in [("left", "ctx-lh-"), ("right", "ctx-rh-")]:
        for structure, neighbors in SUBCORTICAL_NEIGHBORS.items():
            columns = [prefix + neighbor for neighbor in neighbors]
            subcortical[f"{side}-{structure}"] = values[columns].mean(axis=1)
    suvr = values.assign(**subcortical).round(3).sort_index(axis=1)
    return metadata.join(suvr.rename(columns=lambda name: f"{name.upper().replace('-', '_')}_SUVR"))


def _build_visit_table(
    people: pd.DataFrame, visit_code: str, days_after_baseline: int | np.ndarray
) -> pd.DataFrame:
    """Return the identifier, visit and date columns of a clinical table."""
    dates = people["date"] + _to_days(days_after_baseline)
    return people[["PTID", "RID"]].assign(VISCODE2=visit_code, EXAMDATE=dates)


def _draw_mmse(disease_time: pd.Series, rng: np.random.Generator) -> np.ndarray:
    return rng.normal(29 - 9 * disease_time.clip(0) ** 2, 1.3).round().clip(0, 30)


def _draw_clinical_visits(
    people: pd.DataFrame,
    diagnosis_codes: np.ndarray,
    annual_change: pd.Series,
    has_second_scan: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return annual visits with DIAGNOSIS and MMSCORE. `annual_change` is in disease time."""
    count = len(people)
    is_enrolled = np.ones(count, bool)
    visits = []
    for year in range(1, 6):
        is_enrolled &= (rng.random(count) < 0.85) | (has_second_scan & (year <= 2))
        disease_time = people["time"].clip(0) + year * annual_change
        hazard = 0.025 * np.exp(3.2 * disease_time + 0.03 * (people["age"] - 72))
        is_converted = rng.exponential(size=count) < hazard.to_numpy()
        diagnosis_codes = np.minimum(diagnosis_codes + is_converted, len(DIAGNOSTIC_GROUPS))
        days = 365 * year + rng.integers(-45, 75, count)
        table = _build_visit_table(people, f"m{12 * year}", days)
        table = table.assign(DIAGNOSIS=diagnosis_codes, MMSCORE=_draw_mmse(disease_time, rng))
        visits.append(table[is_enrolled])
    return pd.concat(visits)


def _draw_centiloids(
    people: pd.DataFrame, is_positive: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Return up to four amyloid scans of each person. Amyloid precedes tau by several years."""
    count = len(people)
    positive_years = (6 + 15 * people["time"] + rng.normal(0, 2, count)).clip(
        rng.uniform(0.5, 5, count)
    )
    negative_years = np.where(rng.random(count) < 0.2, rng.uniform(-10, -1, count), -np.inf)
    years = np.where(is_positive, positive_years, negative_years)
    pace = rng.lognormal(0, 0.25, count)
    offset = rng.normal(0, 5, count)
    visits = []
    for code, days in [("sc2", -1440), ("sc1", -710), ("bl", 20), ("m24", 750)]:
        rise = CURVES["logistic"](years + pace * days / 365.25)
        values = (rise + offset + rng.normal(0, 3.5, count)).round(1)
        table = _build_visit_table(people, code, days).assign(CENTILOIDS=values)
        visits.append(table[(rng.random(count) < 0.5) | (code == "bl")])
    return pd.concat(visits).rename(columns={"EXAMDATE": "SCANDATE"})


def _draw_demographics(people: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return the PTDEMOG table. Every ninth person has a second row of missing-value codes."""
    birth_dates = people["date"] - _to_days(people["age"] * 365.25)
    table = people[["PTID", "RID"]].assign(
        VISCODE="sc",
        PTGENDER=people["sex"].map({"M": 1, "F": 2}),
        PTDOB=birth_dates.dt.strftime("%m/%Y"),
        PTDOBYY=birth_dates.dt.year,
    )
    missing_rows = table[::9].assign(VISCODE="init", PTGENDER=-4, PTDOB="", PTDOBYY=-4)
    table["PTEDUCAT"] = rng.normal(16, 2.5, len(people)).round().clip(8, 20)
    return pd.concat([table, missing_rows])
