"""Helpers for the tests of the readers."""

import numpy as np

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan

DK64 = desikan.get_region_set("dk64")
ROW = np.arange(120)  # the row indices of `small_cohort` and `wide_table`
FIRST_TEN = ROW < 10


def read_cohort(source, /, **options):
    settings = fe.Settings(**options)
    return fe.select_cohort(fe.read_scans(source, settings), settings)


def assert_is_suvr(cohort, simulated, factor=1):
    """The fitted values are `factor` times those that `tests.support.formats` wrote."""
    rows = cohort.table.query("in_fit")["participant_id"].str[-3:].astype(int)
    expected = factor * simulated.values.loc[rows, DK64].round(3)
    np.testing.assert_allclose(cohort.values, expected, rtol=1e-6)


def assert_fitted(cohort, simulated, mask, age_tolerance=0.6):
    """Exactly the scans in `mask` are fitted, with their simulated demographics and values."""
    actual = cohort.table.query("in_fit")
    expected = simulated.people.loc[mask]
    assert actual.index.tolist() == expected.index.tolist()
    for column in ("diagnosis", "sex"):
        assert actual[column].tolist() == expected[column].tolist()
    np.testing.assert_allclose(actual["age"], expected["age"], atol=age_tolerance)
    expected_values = simulated.values.loc[mask, cohort.values.columns]
    np.testing.assert_allclose(cohort.values, expected_values, atol=6e-4)
