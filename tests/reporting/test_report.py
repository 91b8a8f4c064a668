import re

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.atlas import desikan


def read_report(run):
    return (run.output_directory / "report.html").read_text("utf-8")


def test_report_omits_identifiers_and_states_actual_settings(adni_export, run_command):
    options = ["--window", "90", "--template", "mean", "--covariates", "age"]
    run = run_command(adni_export.directory, *options)
    scans = run.read_table("scans")
    report = read_report(run)
    assert not re.search(r"999_?S|\b900\d\d\b|20\d\d-\d\d-\d\d|downloads", report)
    methods = (run.output_directory / "logs/CITATION.md").read_text("utf-8")
    for phrase in [
        f"giving {scans['in_fit'].sum()} participants",
        "within 90 days",
        "controls' mean",
        "for age by",
        "over 50 ",
        "Neuroimaging Initiative (ADNI)",
        "Somers' D",
    ]:
        assert phrase in methods
        assert phrase.replace("'", "&#39;") in report
    assert "Javid et al. FastEBM" in methods
    assert "Braak H, Braak E. Neuropathological" in methods
    assert not re.search(r"assumption|--\w|reached", methods)
    ages = scans.query("in_fit == 1 and diagnosis == 'MCI'")["age"]
    assert f"{ages.mean():.1f} ({ages.std():.1f})" in report


def test_amyloid_groups_agree_and_connectome_warnings_are_shown(adni_export, run_command, tmp_path):
    connectome = fe.simulate.draw_connectome(adni_export.truth.onset)
    connectome.iloc[0, 1] = connectome.iloc[1, 0] = -1
    connectome.loc["ctx-lh-insula"] = connectome["ctx-lh-insula"] = 0
    connectome.to_csv(tmp_path / "tracts.csv")
    options = ["--amyloid", "patients", "--connectome", tmp_path / "tracts.csv"]
    run = run_command(adni_export.directory, *options)
    summary = read_report(run).partition('id="cohort"')[0]
    assert "tracts.csv has 1 negative weight." in summary
    assert "tracts.csv connects ctx-lh-insula to no other region" in summary
    size = int(run.read_table("cohort").set_index("measure")["CN A+"]["People"])
    assert run.read_table("stage_counts")["CN A+"].sum() == size
    assert "AUC, CN A+ against controls" in read_report(run)


@pytest.mark.parametrize("seed", range(3))
def test_pure_noise_is_reported_as_no_progression(wide_table, save_table, run_command, seed):
    rng = np.random.default_rng(seed)
    scan_count = len(wide_table)
    noise = rng.normal(1.1, 0.05, (scan_count, 68)) + rng.normal(0, 0.05, (scan_count, 1))
    table = wide_table.iloc[:, :4].join(pd.DataFrame(noise, columns=wide_table.columns[4:]))
    run = run_command(save_table(table))
    report = read_report(run)
    assert "No progression was found" in run.stdout
    assert "First events" not in run.stdout
    assert "No progression was found" in report
    assert "The earliest" not in report
    assert "no order was estimated" in report
    assert "data-region=" not in report
    assert not run.read_table("regions")["reached"].any()
    assert (run.read_table("scans")["stage"] == 0).all()
    if seed == 0:
        fe.redraw(run.output_directory, figure_formats="svg", n_jobs=1)
        assert {path.stem for path in run.output_directory.glob("figures/*")} == {"stages", "flow"}
        assert not list(run.output_directory.rglob("*.gii"))


def test_unchanged_and_reversed_regions_are_reported(wide_table, save_table, run_command):
    rng = np.random.default_rng(0)
    unchanged_region = "ctx-lh-insula"
    reversed_region = "ctx-rh-cuneus"
    wide_table[unchanged_region] = rng.normal(1.1, 0.05, len(wide_table))
    wide_table[reversed_region] = rng.normal(1.1 - 0.2 * (wide_table["diagnosis"] != "CN"), 0.05)
    run = run_command(save_table(wide_table))
    unreached = set(run.read_table("regions").query("reached == 0")["name"])
    assert "No progression" not in run.stdout
    assert {unchanged_region, reversed_region} <= unreached
    title = desikan.load_region_atlas().get_title(reversed_region)
    assert f"healthy side of controls: {title}" in run.stdout
