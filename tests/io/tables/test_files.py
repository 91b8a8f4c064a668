"""Every encoding and dialect of a file gives the same cohort."""

import gzip

import pandas as pd
import pytest

import fastebm_neuro as fe


def read_fitted_table(source, **options):
    settings = fe.Settings(**options)
    cohort = fe.select_cohort(fe.read_scans(source, settings), settings)
    info = cohort.table.query("in_fit")[["diagnosis", "age", "sex", "is_control"]]
    return info.join(cohort.values).reset_index(drop=True)


def format_csv(table, **options):
    return table.to_csv(index=False, **options)


def use_decimal_commas(table):
    return table.replace(r"^(\d+)\.(\d+)$", r"\1,\2", regex=True)


def reformat_dates(table, date_format):
    dates = {name: pd.to_datetime(table[name]) for name in table if name.endswith("DATE")}
    return table.assign(**{name: cells.map(date_format) for name, cells in dates.items()})


ENCODERS = {
    "tabs": lambda table: format_csv(table, sep="\t").encode(),
    "semicolons and decimal commas": lambda table: format_csv(
        use_decimal_commas(table), sep=";"
    ).encode(),
    "quoted decimal commas": lambda table: format_csv(use_decimal_commas(table)).encode(),
    "byte-order mark": lambda table: format_csv(table, lineterminator="\r\n").encode("utf-8-sig"),
    "utf-16": lambda table: format_csv(table, sep="\t").encode("utf-16"),
    "windows": lambda table: format_csv(table.assign(Größe="é")).encode("cp1252"),
    "lower case": lambda table: format_csv(table).lower().encode(),
    "upper case": lambda table: format_csv(table).upper().encode(),
    "spaces": lambda table: format_csv(table).replace(",", " , ").encode(),
    "empty rows": lambda table: format_csv(table).replace("\n", "\n\n,,\n", 5).encode(),
    "title": lambda table: f"Invented export,,\n\n{format_csv(table)}".encode(),
    "day first": lambda table: format_csv(reformat_dates(table, "{:%d/%m/%Y}".format)).encode(),
    "month first": lambda table: format_csv(reformat_dates(table, "{:%m/%d/%y}".format)).encode(),
    "month names": lambda table: format_csv(reformat_dates(table, "{:%d-%b-%y}".format)).encode(),
    "serial dates": lambda table: format_csv(
        reformat_dates(table, lambda d: d.toordinal() - 693594)
    ).encode(),
}


@pytest.fixture(scope="module")
def expected_adni_table(_adni_export):
    directory, _ = _adni_export
    return read_fitted_table(directory)


@pytest.fixture(scope="module")
def expected_wide_table(numeric_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "table.csv"
    numeric_table.to_csv(path, index=False)
    return read_fitted_table(path)


@pytest.mark.parametrize("dialect", ENCODERS)
def test_text_encodings_and_dialects_give_equal_cohorts(
    dialect, adni_export, wide_table, expected_adni_table, expected_wide_table, tmp_path
):
    for name in ("TAU", "DXSUM", "PTDEMOG"):
        adni_export.find_file(name).write_bytes(ENCODERS[dialect](adni_export.read_table(name)))
    pd.testing.assert_frame_equal(read_fitted_table(adni_export.directory), expected_adni_table)
    path = tmp_path / "table.csv"
    path.write_bytes(ENCODERS[dialect](wide_table))
    pd.testing.assert_frame_equal(read_fitted_table(path), expected_wide_table)


def test_workbook_and_gzip_give_equal_cohorts(adni_export, expected_adni_table):
    tau_path = adni_export.find_file("TAU")
    demographics_path = adni_export.find_file("PTDEMOG")
    pd.read_csv(tau_path, parse_dates=["SCANDATE"]).to_excel(
        tau_path.with_suffix(".xlsx"), startrow=2
    )
    demographics_path.with_suffix(".csv.gz").write_bytes(
        gzip.compress(demographics_path.read_bytes())
    )
    tau_path.unlink()
    demographics_path.unlink()
    pd.testing.assert_frame_equal(read_fitted_table(adni_export.directory), expected_adni_table)


@pytest.mark.parametrize("date_format", ["%b-%y", "%m/01/%Y", "%Y-%m-01 00:00:00"])
def test_birth_months_converted_by_excel_give_equal_cohorts(
    adni_export, expected_adni_table, date_format
):
    birth_dates = pd.to_datetime(adni_export.read_table("PTDEMOG")["PTDOB"], format="%m/%Y")
    adni_export.edit_table(
        "PTDEMOG", lambda table: table.assign(PTDOB=birth_dates.dt.strftime(date_format))
    )
    pd.testing.assert_frame_equal(read_fitted_table(adni_export.directory), expected_adni_table)
