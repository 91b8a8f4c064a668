"""Change points against exhaustive enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastebm_neuro.models.fastebm.changepoints import ChangePointScanner
from tests.support import oracle


@given(
    st.integers(0, 999),
    st.integers(6, 25),
    st.sampled_from([1, 5, 131]),
    st.booleans(),
    st.booleans(),
)
def test_splits_match_enumeration(seed, n_scans, n_features, has_missing, is_bootstrap):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n_scans, n_features))
    if has_missing:
        z[rng.random(z.shape) < 0.25] = np.nan
    if is_bootstrap:
        order = np.sort(rng.integers(n_scans, size=n_scans))
        row_counts = np.bincount(order, minlength=n_scans)[None]
    else:
        order = rng.permutation(n_scans)
        row_counts = None
    scanner = ChangePointScanner(z, np.arange(n_scans))
    splits = scanner.find_splits(order[None].astype(np.uint32), row_counts)[0]
    for feature, split in enumerate(splits):
        errors = oracle.compute_split_errors(z[order, feature])
        if errors:
            assert errors[split] == pytest.approx(min(errors.values()), abs=1e-4)
        else:
            assert split == n_scans


def test_split_positions_count_missing_values():
    late = [np.nan] * 6 + [0, 0, 1, 1]
    early = [0, 0, 0, 1, 1, 1, 1, 1, 1, 1]
    missing_at_split = [0, 0, 0, np.nan, np.nan, np.nan, np.nan, 1, 1, 1]
    scanner = ChangePointScanner(np.array([late, early, missing_at_split]).T, np.arange(10))
    assert scanner.find_splits(np.arange(10, dtype=np.uint32)[None]).tolist() == [[16, 6, 10]]


@given(st.integers(0, 999), st.integers(3, 20), st.booleans())
def test_splits_are_limited_to_ordered_scans(seed, n_ordered, has_missing):
    z = np.random.default_rng(seed).normal(size=(24, 3)).astype(np.float32)
    z[-3:-1, 0] = np.nan if has_missing else 0
    order = np.arange(n_ordered, dtype=np.uint32)
    splits = ChangePointScanner(z, np.arange(24)).find_splits(order[None])[0]
    for column, split in zip(z.T.astype(float), splits, strict=True):
        values = column[~np.isnan(column)]
        errors = {
            t: values[:t].var() * t + values[t:].var() * (len(values) - t)
            for t in range(2, n_ordered + 1)
        }
        assert errors[split // 2] == pytest.approx(min(errors.values()), rel=1e-5)
