import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastebm_neuro as fe
from fastebm_neuro.io.clinical.missing_codes import find_coded_cells
from tests.support.reading import FIRST_TEN, ROW


@pytest.mark.parametrize(
    ("measurements", "code"),
    [
        (ROW % 20 + 10, 88),
        (ROW % 13 + 8, 999),
        (20 + ROW / 7, -9),
        (ROW / 9 - 5, -8888),
        (200 + 12.5 * ROW, 999),
    ],
)
def test_missing_code_becomes_nan_and_is_listed(wide_table, save_table, measurements, code):
    column = pd.Series(measurements).mask(FIRST_TEN, code)
    settings = fe.Settings(regions="dk64", markers="marker", covariates="covariate")
    scans = fe.read_scans(
        save_table(wide_table.assign(marker=column, covariate=column, MMSE=column)), settings
    )
    for actual in (
        scans.values["marker"],
        scans.covariates["covariate"],
        scans.reader_output.clinical["MMSE"],
    ):
        np.testing.assert_allclose(actual, column.mask(FIRST_TEN))
    assert scans.reader_output.ignored_cells["value"].tolist() == [code] * 30


@given(st.integers(0, 999), st.sampled_from([(0, 31), (-12, 13), (60, 100), (200, 1700), (-1, 2)]))
def test_measurements_that_equal_a_code_are_kept(seed, limits):
    values = pd.DataFrame(np.random.default_rng(seed).integers(*limits, (200, 3)))
    assert not find_coded_cells(values).any(axis=None)


def test_single_digit_codes_raise_until_specified(wide_table, save_table):
    score = np.where(ROW < 6, 7 + ROW % 3, ROW % 4)
    path = save_table(wide_table.assign(score=score))

    def read_scores(**options):
        return fe.read_scans(path, fe.Settings(markers="score", **options)).values["score"]

    with pytest.raises(fe.InputError, match=r"missing_codes=.*\['7', '8', '9'\].*, or .*'none'"):
        read_scores()
    np.testing.assert_array_equal(read_scores(missing_codes={"score": "none"}), score)
    expected = np.where(score == 9, np.nan, score)
    np.testing.assert_array_equal(read_scores(missing_codes={"score": ["9"]}), expected)
    with pytest.raises(fe.InputError, match="scor is not a covariate.*did you mean score"):
        read_scores(missing_codes={"score": "none", "scor": "9"})
