"""`Scans` carries the same metadata to the command and to the API."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastebm_neuro as fe

FAST_OPTIONS = {"draws": 50, "resamples": 25}
FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def cohort(adni_export):
    return fe.select_cohort(fe.read_scans(adni_export.directory))


@pytest.mark.parametrize("passes_cohort", [True, False])
def test_api_model_records_tracer_and_refuses_another(cohort, passes_cohort, tmp_path):
    arguments = [cohort] if passes_cohort else [cohort.values, cohort.is_control, cohort.covariates]
    fe.fit(*arguments, **FAST_OPTIONS).save(tmp_path / "model.json")
    model = fe.load(tmp_path / "model.json")
    assert model.data.items() >= {"tracer": "FTP", "reference": "INFERIORCEREBELLUM_SUVR"}.items()
    assert model.stage(cohort.values, cohort.covariates)["stage"].notna().all()
    for stage in (model.stage, model.stage_probabilities):
        with pytest.raises(fe.InputError, match="tracer is FTP, and these scans have MK6240"):
            stage(cohort.values, cohort.covariates, tracer="MK-6240")
    with pytest.raises(fe.InputError, match="MK6240"):
        model.stage(cohort.scans)


def test_fit_of_cohort_equals_command_model(adni_export, cohort, run_command, tmp_path):
    fe.fit(cohort, check_every_scan=True, **FAST_OPTIONS).save(tmp_path / "model.json")
    command_path = run_command(adni_export.directory).output_directory / "model.json"
    # The command also has the follow-up scans.
    contents = [json.loads(path.read_text()) for path in (command_path, tmp_path / "model.json")]
    first, second = (content | {"timeline": None, "checksum": None} for content in contents)
    assert first == second


def test_tracer_accepts_one_label_or_one_per_scan(small_cohort):
    arguments = small_cohort.values.to_numpy(), small_cohort.is_control.to_numpy()
    assert fe.fit(*arguments, tracer=["AV-1451"] * 120, **FAST_OPTIONS).data["tracer"] == "FTP"
    assert fe.fit(*arguments, tracer=["FTP", "MK-6240"] * 60, **FAST_OPTIONS).tracers == [
        "FTP",
        "MK6240",
    ]


def test_tracer_filter_applies_to_markers(wide_table, save_table, run_command):
    run = run_command(
        save_table(wide_table.assign(tracer=["FTP"] * 100 + ["MK6240"] * 20)), "--markers", "ctx-*"
    )
    assert run.read_table("scans")["in_fit"].sum() == 100
    assert fe.load(run.output_directory / "model.json").data["tracer"] == "FTP"


def test_invalid_covariate_flags_only_its_scan(tau_cohort, tau_model):
    covariates = tau_cohort.covariates[:4].copy()
    covariates.loc[0, "age"] = np.nan
    covariates.loc[1, "sex"] = None
    covariates.loc[2, "sex"] = "X"
    stages = tau_model.stage(tau_cohort.values[:4], covariates)
    assert stages["flag"][:3].tolist() == ["no age", "no sex", "its sex is new to the model"]
    assert stages["stage"][:3].isna().all() and stages["stage"][3] == tau_model.scans["stage"][3]
    assert (
        tau_model.stage_probabilities(tau_cohort.values[:4], covariates)[:3].isna().all(axis=None)
    )


def test_site_levels_match_as_float_integer_or_text(small_cohort):
    site = pd.Series(np.resize([1, 2, 3], 120))
    values = small_cohort.values.add(0.3 * site, axis=0)
    model = fe.fit(
        values, small_cohort.is_control, pd.DataFrame({"site": site * 1.0}), **FAST_OPTIONS
    )
    expected = fe.fit(
        values, small_cohort.is_control, pd.DataFrame({"site": site}), **FAST_OPTIONS
    ).scans
    for dtype in (int, float, str):
        stages = model.stage(values, pd.DataFrame({"site": site.astype(dtype)}))
        pd.testing.assert_frame_equal(stages, expected.drop(columns="score"))
    version_1_model = fe.load(FIXTURE_DIRECTORY / "model_v1_site.json")
    scans = pd.read_csv(FIXTURE_DIRECTORY / "model_v1_site_scans.csv")
    np.testing.assert_allclose(
        version_1_model.stage(scans, scans.astype({"site": int}))["misfit"],
        scans["misfit"],
        rtol=1e-5,
    )


def test_numeric_id_is_not_matched_to_adni_rid(wide_table, save_table, run_command):
    wide_table.loc[:1, "participant_id"] = ["295", "002_S_0295"]
    scans = run_command(save_table(wide_table)).read_table("scans")
    assert scans["in_fit"].sum() == 120 and {"295", "sub-ADNI002S0295"} < set(
        scans["participant_id"]
    )
    people = (
        wide_table.iloc[1:, :4]
        .assign(RID=range(295, 414))
        .rename(columns={"participant_id": "PTID"})
    )
    values = wide_table.drop(index=1, columns=["diagnosis", "age", "sex"])
    run = run_command(save_table(values), "--demographics", save_table(people, "people.csv"))
    assert run.read_table("excluded")[["participant_id", "reason"]].to_numpy().tolist() == [
        ["295", "no age"]
    ]


def test_regions_and_markers_get_separate_range_reference_and_direction(wide_table, save_table):
    uptake = wide_table.iloc[:, 4:].astype(float)
    table = wide_table.iloc[:, :4].join((2 * uptake).add_suffix("_SUVR"))
    table["INFERIORCEREBELLUM_SUVR"] = 2.0
    table["ptau"] = 25.0 + np.arange(120)
    table["Left-Amygdala_SUVR"] = 2 * uptake["ctx-lh-entorhinal"]
    table["lh_entorhinal_thickness"] = [33.0] + [3.1] * 119
    markers = ("Left-Amygdala_SUVR", "lh_entorhinal_thickness", "ptau")
    scans = fe.read_scans(save_table(table), fe.Settings(regions="dk64", markers=markers))
    features = scans.features.loc[["ctx-lh-insula", *markers]]
    assert features["direction"].tolist() == [1, 1, -1, 0]
    assert features["reference"].notna().tolist() == [True, True, False, False]
    assert features["region"][:3].tolist() == [
        "ctx-lh-insula",
        "Left-Amygdala",
        "ctx-lh-entorhinal",
    ]
    np.testing.assert_allclose(scans.values[markers[0]], uptake["ctx-lh-entorhinal"])
    assert scans.values["ptau"].max() == 144 and scans.values[markers[1]].max() == 3.1
    assert scans.reader_output.ignored_cells[["name", "value"]].to_numpy().tolist() == [
        [markers[1], 33]
    ]


def test_loaded_model_supports_order_queries_and_refuses_scan_queries(
    tau_cohort, tau_model, tmp_path
):
    tau_model.save(tmp_path / "model.json")
    model = fe.load(tmp_path / "model.json")
    validation = fe.validation
    for plot in (fe.plot_cumulative, fe.plot_rank_map, fe.plot_uncertainty_map, fe.plot_ranks):
        assert [t.get_text() for t in plot(model).texts] == [
            t.get_text() for t in plot(tau_model.events).texts
        ]
    axes = Figure().add_subplot()
    fe.plot_ranks(model, ax=axes)
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), model.ranked["rank_mean"])
    assert (
        validation.braak(model).table.equals(validation.braak(tau_model).table)
        and validation.compare(model, tau_model).yes
    )
    scan_queries = [
        validation.bootstrap,
        validation.held_out,
        validation.sensitivity,
        validation.laterality,
        validation.stage_meaning,
    ]
    scan_queries += [
        validation.reference_group,
        validation.against_published,
        lambda fitted: validation.leave_site_out(fitted, [1]),
    ]
    for function in [
        *scan_queries,
        fe.plot_trajectories,
        fe.plot_positional_variance,
        fe.plot_spread,
    ]:
        with pytest.raises(fe.InputError, match="a saved model does not hold"):
            function(model)
