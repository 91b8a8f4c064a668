"""Conversions and repeat scores, from the input's clinical visits to the report."""

import json

import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.workflows.prognosis import derive_conversions, time_visits

# Diagnoses at 0, 1, 2 and 3 years, and the expected (years, converted); None if not at risk
HISTORIES = [
    (["CN", "CN", "MCI", "Dementia"], (2, True)),
    (["CN", "MCI", "CN", "CN"], (1, True)),
    (["CN", "", "", "AD"], (3, True)),
    (["MCI", "CN", "MCI", ""], (2, False)),
    (["MCI", "MCI", "MCI", "Dementia"], (3, True)),
    (["CN", "CN", "unclear", ""], (1, False)),
    (["CN", "", "", ""], None),
    (["Dementia", "MCI", "Dementia", "Dementia"], None),
]


@pytest.mark.parametrize("clock", ["date", "session", "age"])
def test_rows_without_a_scan_give_conversions(numeric_table, save_table, clock):
    rows = []
    for index, (diagnoses, _) in enumerate(HISTORIES):
        scan = numeric_table.iloc[index].to_dict()
        for year, diagnosis in enumerate(diagnoses):
            row = scan if year == 0 else {"participant_id": scan["participant_id"]}
            times = {"date": f"{2015 + year}-03-01", "session": f"m{12 * year}", "age": 70.3 + year}
            rows.append(row | {"diagnosis": diagnosis, clock: times[clock]})
    cohort = fe.select_cohort(fe.read_scans(save_table(pd.DataFrame(rows))))
    scans = cohort.table[cohort.table["in_fit"]]
    visits = time_visits(scans, cohort.reader_output.outcome_visits)
    outcomes = derive_conversions(scans, visits, fe.Settings())
    expected = [outcome for _, outcome in HISTORIES if outcome]
    assert list(zip(outcomes["years"].round(2), outcomes["converted"], strict=True)) == expected


def test_rows_without_a_scan_are_not_counted_as_scans(numeric_table, save_table, run_command):
    scans = numeric_table.assign(session="bl", qc_flag=2)
    visits = scans[["participant_id", "diagnosis"]][:8].assign(session="m12")
    visits["qc_flag"] = [2, -2, *[None] * 6]  # a row with a QC result is a scan
    path = save_table(pd.concat([scans, visits]))
    cohort = fe.select_cohort(fe.read_scans(path))
    expected = {"read": len(scans) + 2, "QC not passed": 1, "unusable values": 1}
    assert cohort.flow().to_dict() == expected | {"fitted": len(scans)}
    assert (cohort.table["reason"] == "no regional values (not a scan)").sum() == 6
    stdout = run_command(path, "--dry-run").stdout
    assert " 6 rows with no regional values" in stdout
    assert f" {len(scans) + 2} scans read" in stdout


def test_cross_sectional_table_has_no_outcome_visits(numeric_table, save_table):
    assert fe.read_scans(save_table(numeric_table)).reader_output.outcome_visits is None


def test_command_reports_prognosis_from_adni_tables(tmp_path, run_command):
    directory = tmp_path / "downloads"
    fe.simulate.write_adni_export(directory, (90, 50, 30), clinical_follow_up=True, seed=3)
    run = run_command(directory)
    people = run.read_table("prognosis/people").set_index("participant_id")
    scans = run.read_table("scans").query("in_fit == 1").set_index("participant_id")

    visits = pd.read_csv(directory / "DXSUM_invented.csv", parse_dates=["EXAMDATE"])
    visits.index = "sub-ADNI" + visits["PTID"].str.replace("_", "")
    visits = visits[visits["VISCODE2"] != "bl"].join(scans[["date", "diagnosis"]], how="inner")
    visits = visits[visits["diagnosis"] != "Dementia"]
    years = (visits["EXAMDATE"] - pd.to_datetime(visits["date"])).dt.days / 365.25
    is_worse = visits["DIAGNOSIS"] > visits["diagnosis"].map({"CN": 1, "MCI": 2})
    conversion_years = years[is_worse].groupby(level=0).min()
    expected = conversion_years.combine_first(years.groupby(level=0).max())
    assert people["years"].to_dict() == pytest.approx(expected.to_dict(), abs=1e-4)
    assert set(people.index[people["converted"] == 1]) == set(conversion_years.index)

    assert run.read_table("prognosis/conversion")["hazard_ratio_low"][0] > 1
    assert run.read_table("prognosis/slopes")["slope_difference_high"][0] < 0
    assert "disease time predicted conversion" in run.stdout
    report = (run.output_directory / "report.html").read_text("utf-8")
    assert all(text in report for text in ("1 (reference)", "Cox regression", "<b>MMSE</b>"))
    for path in run.output_directory.glob("tables/prognosis/*.tsv"):
        assert set(pd.read_csv(path, sep="\t")) < set(
            json.loads(path.with_suffix(".json").read_text())
        )
