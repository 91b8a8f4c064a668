import numpy as np
import openpyxl
import pytest

import fastebm_neuro as fe
from tests.support.reading import ROW


def test_headers_that_differ_in_case_must_have_equal_cells(wide_table, get_fitted_mask):
    assert all(get_fitted_mask(wide_table.assign(AGE=wide_table["age"])))
    with pytest.raises(fe.InputError, match="columns age and AGE differ"):
        get_fitted_mask(wide_table.assign(AGE=50))


def test_size_limits_raise_before_rows_are_loaded(wide_table, tmp_path):
    wide_table.to_excel(tmp_path / "stray.xlsx", index=False)
    workbook = openpyxl.load_workbook(tmp_path / "stray.xlsx")
    workbook.active["A1048576"] = "x"
    workbook.save(tmp_path / "stray.xlsx")
    with pytest.raises(fe.InputError, match="stray.xlsx reaches row 1,048,576.*stray cell"):
        fe.read_scans(tmp_path / "stray.xlsx")
    (tmp_path / "many.csv").write_text("id,ctx-lh-insula\n" + "1,1\n" * 200_001)
    with pytest.raises(fe.InputError, match="over 200,000 rows"):
        fe.read_scans(tmp_path / "many.csv")


def test_row_numbers_without_header_are_skipped(wide_table, tmp_path):
    path = tmp_path / "tau.table"
    wide_table.set_axis(ROW + 1).to_csv(path, sep=" ", index_label=False)
    scans = fe.read_scans(tmp_path)
    np.testing.assert_allclose(scans.values, wide_table[scans.values.columns].astype(float))

    wide_table.set_axis(wide_table["participant_id"]).to_csv(path, sep=" ", index_label=False)
    with pytest.raises(fe.InputError, match="row.names = FALSE"):
        fe.read_scans(path)
