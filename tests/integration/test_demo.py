import numpy as np
import pandas as pd
from scipy.special import logit

import fastebm_neuro as fe
from fastebm_neuro import demo


def test_demo_recovers_the_invented_order(tmp_path, capsys, reduce_figure_cost):
    assert demo.main([str(tmp_path), "--seed", "4"]) == 0
    stdout = capsys.readouterr().out
    concordant_percent = float(stdout.split("Against the invented order: ")[1].split("%")[0])
    assert concordant_percent > 93
    assert (tmp_path / "results/figures/cumulative.png").exists()
    for name in (
        "clock_centiloids",
        "timeline_centiloids",
        "epicentres",
        "timing_residuals",
        "kaplan_meier_stage",
    ):
        assert (tmp_path / f"results/figures/{name}.png").exists()
    assert "Centiloids at 25" in (tmp_path / "results/report.html").read_text("utf-8")

    assert "The connectome explained regional timing beyond distance" in stdout

    clock = pd.read_csv(tmp_path / "results/tables/clocks.tsv", sep="\t").iloc[0]
    assert clock["visits"] == len(pd.read_csv(tmp_path / "downloads/CENTILOIDS_invented.csv"))
    scans = pd.read_csv(tmp_path / "results/tables/scans.tsv", sep="\t")
    people = pd.read_csv(tmp_path / "results/tables/clocks/centiloids_people.tsv", sep="\t")
    crossing_age = scans["participant_id"].map(people.set_index("participant_id")["age"])
    assert crossing_age.count() > 400
    assert (scans["age"] - scans["centiloids_years"] - crossing_age).abs().max() < 0.01
    assert scans["centiloids_years"].corr(scans["centiloids"]) > 0.9

    trials = pd.read_csv(tmp_path / "results/tables/timeline/trials.tsv", sep="\t")
    assert scans.loc[scans["stage"].notna(), trials["endpoint"].unique()].notna().all(axis=None)
    first_stages = scans["stage"][scans["in_fit"] == 1]
    assert (
        trials["eligible"][0]
        == first_stages.between(*map(int, trials["stages"][0].split("-"))).sum()
    )

    check_participant_clock_columns(tmp_path, scans)


def check_participant_clock_columns(directory, group_scans):
    """The saved clock gives a fitted participant the group's years, and dates a one-row table."""

    def run_participant_level(source, name, **options):
        settings = fe.Settings(model=directory / "results/model.json", **options)
        fe.run_participants(source, directory / name, settings)
        return pd.read_csv(directory / name / "tables/participants/stages.tsv", sep="\t")

    columns = ["centiloids_years", "centiloids_years_low", "centiloids_years_high"]
    participant_id = group_scans.dropna(subset=columns)["participant_id"].iloc[0]
    expected = group_scans[group_scans["participant_id"] == participant_id]
    stages = run_participant_level(
        directory / "downloads", "fitted", participant_label=(participant_id,), forecast=(1,)
    )
    assert list(stages.drop(columns="model")) == list(group_scans)
    np.testing.assert_allclose(stages[columns], expected[columns], atol=0.01)
    endpoints = ["stage_weighted_composite", "single_scan_years", "meta_temporal_suvr"]
    np.testing.assert_allclose(stages[endpoints], expected[endpoints], atol=0.01)
    forecasts = pd.read_csv(directory / "fitted/tables/participants/forecasts.tsv", sep="\t")
    assert set(forecasts["session_id"]) == {stages.sort_values("date")["session_id"].iloc[-1]}

    regions = fe.load(directory / "results/model.json").events.index
    table = pd.DataFrame(1.1, range(2), regions).assign(participant_id=["a", "b"], age=70, sex="F")
    table.assign(CENTILOIDS=[60, None]).to_csv(directory / "new.csv", index=False)
    years = run_participant_level(directory / "new.csv", "new")[columns]
    true_years = 5.5 * (logit(60 / 110) - logit(25 / 110))  # of the simulated curve
    assert years.iloc[0, 1] < true_years < years.iloc[0, 2]
    assert years.iloc[1].isna().all()
    table.to_csv(directory / "new.csv", index=False)
    assert run_participant_level(directory / "new.csv", "new")[columns].isna().all(axis=None)
