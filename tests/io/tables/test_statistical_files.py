"""SPSS, Stata, SAS and R files give the result of the same table as CSV."""

import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
from rdata.conversion import convert_python_to_r_data
from rdata.conversion.to_r import build_r_object
from rdata.parser import RObjectType
from rdata.unparser import unparse_file

import fastebm_neuro as fe
from fastebm_neuro.io.tables import limits
from fastebm_neuro.io.tables.cells import read_numbers, read_texts
from fastebm_neuro.io.tables.dates import read_dates
from fastebm_neuro.io.tables.files import read_tables
from tests.support.reading import read_cohort

WRITERS = {
    ".sav": pyreadstat.write_sav,
    ".dta": pyreadstat.write_dta,
    ".rds": lambda frame, path: rdata.write_rds(path, convert_texts(frame), compression="xz"),
    ".rda": lambda frame, path: rdata.write_rda(path, {"tau": convert_texts(frame)}),
}
SMALL_FRAME = pd.DataFrame({"id": ["a", "b", "c"], "age": [70.5, 71, 72]})


def convert_texts(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes("str"), "string"))


def write_frame(frame, path):
    WRITERS[path.suffix](frame, path)
    return path


def write_r_vector(path, values, **attributes):
    """Write a data frame whose column `x` has `attributes`."""
    data = convert_python_to_r_data(pd.DataFrame({"x": values}, pd.RangeIndex(1, len(values) + 1)))
    column = build_r_object(
        RObjectType.REAL,
        value=np.array(values),
        is_object=True,
        attributes=convert_python_to_r_data(attributes, file_type="rda").object,
    )
    data.object.value[0] = column
    unparse_file(path, data)
    return read_tables(path)[0]


def assert_equal_cohorts(actual, expected):
    columns = ["participant_id", "diagnosis", "age", "sex", "in_fit"]
    pd.testing.assert_frame_equal(actual.table[columns], expected.table[columns])
    pd.testing.assert_frame_equal(actual.values, expected.values, check_exact=True)


@pytest.fixture
def frame(numeric_table):
    table = numeric_table.rename(columns=lambda name: name.replace("-", "_")).iloc[::3].copy()
    table["participant_id"] = "Zoë" + table["participant_id"]
    table.iloc[2, 10] = np.nan
    return table.astype({"diagnosis": str, "sex": str}).reset_index(drop=True)


@pytest.mark.parametrize("suffix", WRITERS)
def test_labelled_file_gives_the_csv_cohort(suffix, frame, save_table, tmp_path):
    expected = read_cohort(save_table(frame))
    path = tmp_path / f"tau{suffix}"
    if suffix in (".sav", ".dta"):
        labels = {}
        for name in ("sex", "diagnosis"):
            frame[name], levels = pd.factorize(frame[name])
            labels[name] = dict(enumerate(levels))
        WRITERS[suffix](frame, path, variable_value_labels=labels)
    else:
        write_frame(frame.astype({"sex": "category", "diagnosis": "category"}), path)
    assert_equal_cohorts(read_cohort(path), expected)


def test_spss_labels_missing_values_and_dates(tmp_path):
    frame = pd.DataFrame(
        {
            "cdr": [0, 0.5, 1, 9],
            "mmse": [30, 28, 27, 96],
            "encoded": [1, 2, 3, 1],
            "site": ["Malmö", "x", "Łódź", "Malmö"],
            "date": pd.to_datetime(["1941-03-02 00:00", "2020-03-04 23:30", None, None]),
        }
    )
    pyreadstat.write_sav(
        frame,
        tmp_path / "a.sav",
        variable_value_labels={
            "cdr": {0: "normal", 0.5: "questionable", 1: "mild", 9: "unknown"},
            "mmse": {30: "maximum"},
            "encoded": {1: "0", 2: "0.5", 3: "2"},
        },
        missing_ranges={"cdr": [9], "mmse": [{"lo": 95, "hi": 98}], "site": ["x"]},
    )
    [table] = read_tables(tmp_path / "a.sav")
    np.testing.assert_equal(
        read_numbers(table, ["cdr", "mmse", "encoded"]).T,
        [[0, 0.5, 1, np.nan], [30, 28, 27, np.nan], [0, 0.5, 2, 0]],
    )
    assert read_texts(table, "cdr").dropna().tolist() == ["normal", "questionable", "mild"]
    assert read_texts(table, "mmse").dropna().tolist() == ["30", "28", "27"]
    assert read_texts(table, "site").dropna().tolist() == ["Malmö", "Łódź", "Malmö"]
    np.testing.assert_equal(read_dates(table, "date", None), [-10532, 18325, np.nan, np.nan])
    assert table.format_location(0) == "a.sav, line 1"


def test_stata_date_formats_missing_values_and_single_precision(tmp_path):
    pyreadstat.write_dta(
        pd.DataFrame({"day": [3653.0, 3654], "time": [3653 * 864e5, np.nan], "x": [1.5, "a"]}),
        tmp_path / "a.dta",
        variable_format={"day": "%tdDD/NN/CCYY", "time": "%tcCCYY-NN-DD_HH:MM"},
        missing_user_values={"x": ["a"]},
    )
    [table] = read_tables(tmp_path / "a.dta")
    np.testing.assert_equal(read_dates(table, "day", None), [0, 1])
    np.testing.assert_equal(read_dates(table, "time", None), [0, np.nan])
    np.testing.assert_equal(read_numbers(table, ["x"])[:, 0], [1.5, np.nan])
    pd.DataFrame({"suvr": np.float32([1.234])}).to_stata(tmp_path / "b.dta")
    assert read_numbers(read_tables(tmp_path / "b.dta")[0], ["suvr"]).item() == 1.234


def test_r_dates_and_datetimes(tmp_path):
    path = tmp_path / "a.rds"
    table = write_r_vector(path, [-10532.0, 18325.0], **{"class": "Date"})
    np.testing.assert_equal(read_dates(table, "x", None), [-10532, 18325])
    attributes = {"class": np.array(["POSIXct", "POSIXt"]), "tzone": "Asia/Tokyo"}
    table = write_r_vector(path, [16 * 3600.0], **attributes)  # 01:00 on 2 January
    np.testing.assert_equal(read_dates(table, "x", None), [1])


def test_each_data_frame_of_an_r_file_is_a_table(frame, save_table, tmp_path, caplog):
    expected = read_cohort(save_table(frame))
    clinical = ["diagnosis", "age", "sex"]
    objects = {
        "tau": convert_texts(frame.drop(columns=clinical)),
        "seed": 1,
        "people": convert_texts(frame[["participant_id", *clinical]]),
    }
    (tmp_path / "study").mkdir()
    rdata.write_rda(tmp_path / "study/all.RData", objects, compression="bzip2")
    rdata.write_rds(tmp_path / "study/fit.rds", {"coefficients": np.ones(2)})
    assert_equal_cohorts(read_cohort(tmp_path / "study"), expected)
    assert "fit.rds holds no data frame" in caplog.text


def test_copy_in_another_format_is_reported(frame, save_table, tmp_path, caplog):
    expected = read_cohort(save_table(frame, "study/tau.tsv", sep="\t"))
    path = write_frame(frame.assign(age=50), tmp_path / "study/tau.rds")
    assert_equal_cohorts(read_cohort(path.parent), expected)
    assert "Not used: tau.rds, taken for a copy of tau.tsv" in caplog.text
    path.rename(path.with_stem("other"))
    with pytest.raises(fe.InputError, match="several tables of scans"):
        read_cohort(path.parent)
    assert "tau.tsv and other.rds have the same columns" in caplog.text


@pytest.mark.parametrize("suffix", [".dta", ".rda"])
def test_truncated_or_oversized_file_raises_input_error(suffix, tmp_path, monkeypatch):
    path = write_frame(SMALL_FRAME, tmp_path / f"a{suffix}")
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_CELLS", 5)
        with pytest.raises(fe.InputError, match="over 5 cells"):
            read_tables(path)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(fe.InputError, match=f"Cannot read a{suffix} as"):
        read_tables(path)


def test_header_that_crashes_the_parser_raises_input_error(tmp_path):
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(SMALL_FRAME, path, variable_value_labels={"age": {71: "label"}})
    data = bytearray(path.read_bytes())
    data[data.index(b"AGE ") - 20] = 8  # its type becomes text, and its labels stay numeric
    path.write_bytes(data)
    with pytest.raises(fe.InputError, match="Cannot read a.sav as SPSS data"):
        read_tables(path)


def test_decompressed_r_file_has_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 1000)
    (tmp_path / "a.rds").write_bytes(gzip.compress(gzip.compress(bytes(2000))))
    with pytest.raises(fe.InputError, match="the limit for a table"):
        read_tables(tmp_path / "a.rds")


def test_damaged_sas_file_gives_one_error(run_command, tmp_path):
    (tmp_path / "a.sas7bdat").write_bytes(bytes(2000))
    run_command(tmp_path / "a.sas7bdat").assert_error("Cannot read a.sas7bdat as SAS data")
