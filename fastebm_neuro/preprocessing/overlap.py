"""Detect participants who are in two cohorts, and would be fitted as two people."""

import logging
from itertools import combinations

import numpy as np
import pandas as pd
import scipy

from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.scans import Scans
from fastebm_neuro.exceptions import InputError, format_option, format_truncated_list
from fastebm_neuro.models.resampling import get_evenly_spaced_indices

log = logging.getLogger(__name__)

MAX_AGE_DIFFERENCE_YEARS = 6.0  # between one person's first scans in two cohorts
MAX_CHANCE_SAMPLE = 500  # people per cohort from whom the chance rate of agreement is estimated
MAX_DECIMALS = 5
MAX_ROUNDING_STEPS = 0.6  # rounding moves a value by half a step; distinct values differ by one
MAX_COMPARED_FEATURES = 64
TREE_DIMENSIONS = 8
MIN_DISTINCT_VALUES = 16  # with fewer, two people's scans can be equal up to rounding


def get_region_mask(scans: Scans) -> np.ndarray:
    """Mark the features that were read as regions or composites, or that the atlas names."""
    is_parcel = scans.values.columns.isin(scans.atlas.parcels.index)
    return is_parcel | np.asarray(scans.features.get("kind") == "region")


def check_shared_ids(info: pd.DataFrame) -> None:
    """Refuse two cohorts whose common ids identify the same people.

    Unrelated studies reuse ids such as sub-001. The ids identify the same people if the share of
    them that agree in sex and age is closer to 1 than to the rate among arbitrary pairs.
    """
    if info["cohort"].nunique() < 2:
        return
    people = info.groupby(["cohort", "person"]).agg(
        participant_id=("participant_id", "first"), sex=("sex", "first"), age=("age", "min")
    )
    people["sex"] = pd.factorize(people["sex"])[0]
    by_cohort = {name: table.droplevel(0) for name, table in people.groupby(level=0)}
    for (first_name, first), (second_name, second) in combinations(by_cohort.items(), 2):
        shared_ids = first.index.intersection(second.index)
        if shared_ids.empty:
            continue
        first_sample = _sample_demographics(first)
        chance_rate = _match_demographics(
            first_sample[:, None], _sample_demographics(second)
        ).mean()
        is_match = _match_demographics(
            first.loc[shared_ids, ["sex", "age"]].to_numpy(float),
            second.loc[shared_ids, ["sex", "age"]].to_numpy(float),
        )
        examples = format_truncated_list(first["participant_id"][shared_ids], 3)
        summary = (
            f"Cohorts {first_name} and {second_name} share {len(shared_ids):,} ids ({examples})"
        )
        remedy = (
            f"give their inputs one name with {format_option('cohort')}, or remove those people "
            "from one cohort"
        )
        if is_match.mean() > (1 + chance_rate) / 2:
            raise InputError(
                f"{summary}, of which {is_match.sum():,} agree in sex and age, so they would be "
                f"fitted twice. If they are the same people, {remedy}; otherwise change one "
                "cohort's ids."
            )
        log.log(
            logging.WARNING if is_match.mean() > 0.5 else logging.INFO,
            "%s, which are taken for different people. If they are the same, %s.",
            summary,
            remedy,
        )


def _sample_demographics(people: pd.DataFrame) -> np.ndarray:
    """Return the sex code and age of up to `MAX_CHANCE_SAMPLE` people, shape (n_people, 2)."""
    rows = get_evenly_spaced_indices(len(people), MAX_CHANCE_SAMPLE)
    return people[["sex", "age"]].to_numpy(float)[rows]


def _match_demographics(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compare (..., 2) arrays of sex code and age. A missing value (-1 or NaN) matches any."""
    has_sex = (first[..., 0] >= 0) & (second[..., 0] >= 0)
    sex_differs = has_sex & (first[..., 0] != second[..., 0])
    age_differs = np.abs(first[..., 1] - second[..., 1]) > MAX_AGE_DIFFERENCE_YEARS
    return ~(sex_differs | age_differs)


def check_shared_scans(scans: Scans) -> None:
    """Refuse two cohorts that hold the same scan, up to rounding and under any id."""
    cohort_index, cohort_names = pd.factorize(scans.info["cohort"])
    if len(cohort_names) < 2:
        return
    # A copy of a scan can have its markers in other units.
    is_region = get_region_mask(scans)
    table = scans.values.loc[:, is_region] if is_region.any() else scans.values
    columns = get_evenly_spaced_indices(table.shape[1], MAX_COMPARED_FEATURES)
    values = checks.to_numeric_array(table.iloc[:, columns])
    values = np.where(np.isfinite(values), values, 0)
    distinct_counts = 1 + np.count_nonzero(np.diff(np.sort(values)), axis=1)
    rows = np.flatnonzero(distinct_counts >= MIN_DISTINCT_VALUES)
    if not len(rows):
        return
    steps = [
        _find_rounding_step(values[rows[cohort_index[rows] == index]])
        for index in np.unique(cohort_index[rows])
    ]
    scaled = values / np.max(steps, axis=0)
    # A k-d tree is slow in many dimensions, so it finds candidates on the most varied features.
    tree_columns = np.argsort(-scaled[rows].std(0))[:TREE_DIMENSIONS]
    tree = scipy.spatial.KDTree(scaled[np.ix_(rows, tree_columns)])
    pairs = rows[tree.query_pairs(MAX_ROUNDING_STEPS, p=np.inf, output_type="ndarray")]
    pairs = pairs[np.abs(scaled[pairs[:, 0]] - scaled[pairs[:, 1]]).max(1) <= MAX_ROUNDING_STEPS]
    pairs = pairs[cohort_index[pairs[:, 0]] != cohort_index[pairs[:, 1]]]
    if len(pairs):
        example = scans.info.iloc[min(pairs.tolist())]
        locations = example.get("location", "row " + example.index.astype(str))
        raise InputError(
            f"Cohorts {' and '.join(example['cohort'].astype(str))} hold the same scan "
            f"({' and '.join(locations)}), so its participant would be fitted twice. Scans in two "
            f"cohorts: {len(pairs):,}. Remove their participants from one cohort."
        )


def _find_rounding_step(values: np.ndarray) -> np.ndarray:
    """Return, for each column of (n_scans, n_features) values, the unit of its last decimal."""
    step = np.full(values.shape[1], 10.0**-MAX_DECIMALS)
    for decimals in reversed(range(MAX_DECIMALS)):
        step[(np.abs(values - values.round(decimals)) < 1e-6).all(0)] = 10.0**-decimals
    return step
