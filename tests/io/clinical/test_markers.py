import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support.command import read_file_tree
from tests.support.reading import ROW

BASELINE_AND_CHANGE = {
    "ABETA": (1400, -700),
    "TAU": (200, 150),
    "PTAU": (20, 15),
    "Hippocampus": (7500, -1500),
}
BASELINE_AND_CHANGE |= {"WholeBrain": (1e6, -1e5), "ADAS13": (12, 20), "MMSE": (28, -7)}
SETTINGS_TOML = """
markers = ["ABETA", "*TAU", "hippocampus", "WholeBrain", "ADAS13", "MMSE"]
demographics = ["csf.csv"]
tolerance = "none"

[direction]
ABETA = "down"

[covariate-for]
ICV = ["Hippocampus", "WholeBrain"]
"""


@pytest.fixture(scope="module")
def multimodal_table():
    """Invented markers in real units, truly in the order of SCALES."""
    cohort = fe.simulate.sigmoid_cohort(900, 7, 0.15, seed=1)
    rng = np.random.default_rng(1)
    values = cohort.values[cohort.onset.sort_values().index].set_axis(
        list(BASELINE_AND_CHANGE), axis=1
    )
    table = values * [change for _, change in BASELINE_AND_CHANGE.values()] + [
        base for base, _ in BASELINE_AND_CHANGE.values()
    ]
    table["ICV"] = rng.normal(1.5e6, 1.5e5, 900)
    table[["Hippocampus", "WholeBrain"]] += np.outer(table["ICV"] - 1.5e6, [0.004, 0.6])
    table.loc[rng.random(900) < 0.35, ["ABETA", "TAU", "PTAU"]] = np.nan
    table.loc[rng.random(900) < 0.15, ["Hippocampus", "WholeBrain"]] = np.nan
    table.iloc[0, :7] = [1400] + [np.nan] * 6
    table.iloc[1, :7] = [np.nan] * 6 + [28]
    people = {"id": range(900), "age": rng.uniform(60, 85, 900), "sex": rng.choice(["F", "M"], 900)}
    return table.assign(**people).join(cohort.people)


def assert_intervals_contain_order(events):
    events = events.loc[list(BASELINE_AND_CHANGE)]
    true_ranks = np.arange(1, 8)
    assert ((events["rank_low"] <= true_ranks) & (true_ranks <= events["rank_high"])).all()
    assert events["rank"][:3].max() < events["rank"][5:].min()


def test_multimodal_run_from_settings_file_recovers_order(
    multimodal_table, save_table, run_command, tmp_path
):
    csf = multimodal_table[["id", "ABETA"]].dropna()
    save_table(
        csf.assign(ABETA=csf["ABETA"].astype(str).mask(csf["ABETA"] > 1550, ">1550")), "csf.csv"
    )
    (tmp_path / "run.toml").write_text(SETTINGS_TOML)
    table = save_table(multimodal_table.drop(columns="ABETA"))
    run = run_command(table, "--config", tmp_path / "run.toml", quick=False)
    assert_intervals_contain_order(run.read_table("regions").set_index("name"))
    effects = run.read_table("covariate_effects").query("term == 'ICV'").set_index("name")["effect"]
    assert effects.to_dict() == pytest.approx({"Hippocampus": 0.004, "WholeBrain": 0.6}, rel=0.05)
    scans = run.read_table("scans").astype({"participant_id": int}).set_index("participant_id")
    reached = np.clip(multimodal_table["time"] // 4, 0, 7).fillna(0)
    assert scans["in_fit"].sum() == 900 and scans["stage"].eq(reached).mean() > 0.9
    assert not (run.output_directory / "tpl-fsaverage").exists()

    options = "--config", run.output_directory / "logs/settings.toml"
    rerun = run_command(table, *options, quick=False, output=tmp_path / "again")
    assert read_file_tree(rerun.output_directory / "tables") == read_file_tree(
        run.output_directory / "tables"
    )
    options = "--model", run.output_directory / "model.json", "--demographics", tmp_path / "csf.csv"
    staged = run_command(table, *options, level="participant").read_table("participants/stages")
    np.testing.assert_array_equal(staged["stage"], scans["stage"])


def test_fit_accepts_covariate_scopes(multimodal_table):
    model = fe.fit(
        multimodal_table[list(BASELINE_AND_CHANGE)],
        multimodal_table["diagnosis"] == "CN",
        multimodal_table[["age", "ICV"]],
        covariate_for={"ICV": ["Hippocampus", "WholeBrain"]},
    )
    assert_intervals_contain_order(model.events)
    is_late = multimodal_table["time"] > 40
    assert model.scans["stage"][is_late].median() == 7


def test_stated_direction_overrides_the_data(multimodal_table):
    values = multimodal_table[list(BASELINE_AND_CHANGE)]
    is_control = multimodal_table["diagnosis"] == "CN"
    assert fe.fit(values, is_control, direction={"MMSE": 1}).scans["stage"].max() == 6


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("draw = 5", ["did you mean draws"]),
        ("draws = 'many'", ["whole number"]),
        ("draws = ", ["not TOML", "line 1"]),
        ("[direction]\nMMSE = 'sideways'", ["up, down"]),
    ],
)
def test_invalid_settings_file_is_a_usage_error(run_command, tmp_path, text, words):
    (tmp_path / "run.toml").write_text(text + "\n")
    run_command(tmp_path, "--config", tmp_path / "run.toml").assert_error(
        "run.toml", *words, exit_code=64
    )


def test_marker_that_is_zero_in_all_controls_is_fitted(
    small_cohort, wide_table, save_table, run_command
):
    cdr = np.where(small_cohort.people["time"] > 0.5, 1, 0.5) * ~small_cohort.is_control
    run = run_command(
        save_table(wide_table.assign(CDR=cdr)), "--regions", "dk64", "--markers", "CDR"
    )
    rank = run.read_table("regions").set_index("name")
    assert run.read_table("scans")["in_fit"].all() and rank["reached"]["CDR"]
    assert small_cohort.misordered(rank["rank"]) < 0.12
    assert "CDR" not in " ".join(run.read_table("validation/stage_meaning")["measure"])


def test_marker_rows_that_fail_qc_are_missing(read_study, wide_table):
    scans = wide_table.drop(columns="participant_id").assign(RID=ROW + 1, SCANDATE="2020-03-14")
    volumes = pd.DataFrame({"RID": ROW + 1, "EXAMDATE": "2020-03-01", "ST29SV": 3000.0 + ROW})
    qc = np.where(ROW < 10, "Fail", "Pass")
    options = {"regions": "dk64", "markers": "ST29SV"}

    cohort = read_study({"tau": scans, "mri": volumes.assign(OVERALLQC=qc, TEMPQC=qc)}, **options)
    np.testing.assert_array_equal(cohort.values["ST29SV"], volumes["ST29SV"].where(ROW >= 10))
    with pytest.raises(fe.InputError, match="mri.csv: column visual_check looks like a QC flag"):
        read_study({"mri": volumes.assign(visual_check=qc)}, **options)
    column_options = {"columns": {"qc": "visual_check"}}
    assert read_study({}, **options, **column_options).values["ST29SV"].isna().sum() == 10
