"""Every option and argument takes effect, is refused, or is named in a warning."""

import io
import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import fastebm_neuro as fe
from fastebm_neuro import cli
from fastebm_neuro.config.settings_file import format_settings_toml

FIT_OPTIONS = {"draws": 0, "resamples": 0, "n_jobs": 1}
FEATURE_COUNT = 8


@pytest.fixture(scope="module")
def scan_table(numeric_table):
    return numeric_table.assign(scanner_code=np.resize([1, 2, 3], len(numeric_table)))


@pytest.fixture(scope="module")
def table_path(scan_table, tmp_path_factory):
    path = tmp_path_factory.mktemp("arguments") / "scans.csv"
    scan_table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def scans(table_path):
    return fe.read_scans(table_path)


@pytest.fixture(scope="module")
def model(scans):
    return fe.fit(fe.select_cohort(scans), tracer="FTP", **FIT_OPTIONS)


@pytest.fixture(scope="module")
def model_path(model, table_path):
    path = table_path.with_name("model.json")
    model.save(path)
    return path


@pytest.fixture(scope="module")
def markers(small_cohort):
    """The values of the earliest features, under names that are not regions."""
    values = small_cohort.values[small_cohort.onset.sort_values().index[:FEATURE_COUNT]]
    return values.set_axis([f"_m${index}^$" for index in range(FEATURE_COUNT)], axis=1)


@pytest.fixture(scope="module")
def follow_up():
    study = fe.simulate.follow_up_cohort()
    values = study.values[study.onset.sort_values().index[::8][:FEATURE_COUNT]]
    values = values.set_axis([f"_m${index}^$" for index in range(FEATURE_COUNT)], axis=1)
    settings = fe.Settings(neighbors=3, seed=5, **FIT_OPTIONS)
    scans = replace(fe.Scans.of(values, study.covariates, "FTP"), settings=settings)
    visits = {"person": study.people["person"], "time": study.people["age"]}
    return fe.fit_timeline(scans, study.is_control, **visits), scans, visits


def get_warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


def get_warning_lines(result):
    assert result.exit_code == 0, result.stderr
    return "\n".join(line for line in result.stdout.splitlines() if line.startswith("Warning:"))


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("level", "options", "refused_option"),
    [
        ("group", "--method gmm --neighbors 5", "--neighbors"),
        ("group", "--method mallows --template mean", "--template"),
        ("group", "--method kde --merge-correlated", "--merge-correlated"),
        ("group", "--method refined --tolerance 1", "--tolerance"),
        ("group", "--draws 0 --tolerance 1", "--tolerance"),
        ("group", "--correlation 0.9", "--correlation"),
        ("group", "--scheduler unused", "--scheduler"),
        ("group", "--assume-comparable pvc", "--assume-comparable"),
        ("group", "--model m.json", "--model"),
        ("group", "--calibrate m.json --forecast 1", "--forecast"),
        ("group", "--calibrate m.json --subtypes 2", "--subtypes"),
        ("group", "--calibrate m.json --validate", "--validate"),
        ("participant", "--method gmm", "--method"),
        ("participant", "--model m.json --groups sex", "--groups"),
        ("participant", "--model m.json --trial-years 3", "--trial-years"),
        ("participant", "--calibrate m.json", "--calibrate"),
        ("participant", "--pages", "--pages"),
    ],
)
def test_inapplicable_flag_is_refused_before_reading(
    run_command, level, options, refused_option, dry_run
):
    result = run_command("absent.csv", *options.split(), *dry_run, level=level)
    result.assert_error(f"{refused_option} has no effect", exit_code=64)


@pytest.mark.parametrize(
    ("level", "options"),
    [
        ("group", "--bootstraps 5 --amyloid-window 90 --flat --width single --no-scan-files"),
        ("participant", "--amyloid both --control-label CN --resamples 0 --views dorsal --seed 1"),
    ],
)
def test_harmless_flag_is_named_in_a_warning(run_command, table_path, level, options):
    warnings = get_warning_lines(
        run_command(table_path, *options.split(), "--dry-run", level=level)
    )
    flags = [word for word in options.split() if word.startswith("--")]
    assert [flag for flag in flags if warnings.count(flag) != 1] == []


def test_applicable_flags_give_no_warning(run_command, table_path):
    options = "--method refined --neighbors 3 --merge-correlated --correlation 0.9 --tolerance none"
    options += " --validate --bootstraps 5 --colormap viridis --cutoffs 3"
    assert get_warning_lines(run_command(table_path, *options.split(), "--dry-run")) == ""


def test_group_settings_file_serves_the_participant_level(
    run_command, table_path, model, model_path, scans, tmp_path
):
    settings = fe.Settings(method="gmm", neighbors=5, regions="braak", groups="sex")
    (tmp_path / "run.toml").write_text(format_settings_toml(settings))
    options = ["--config", tmp_path / "run.toml", "--model", model_path, "--no-scan-files"]
    result = run_command(table_path, *options, "--covariates", "age", "sex", level="participant")
    expected = model.stage(scans)["stage"]
    np.testing.assert_array_equal(result.read_table("participants/stages")["stage"], expected)
    saved_warnings = next(result.output_directory.rglob("warnings.txt")).read_text()
    for flag in ("--method", "--neighbors", "--regions", "--groups"):
        assert flag in saved_warnings
    assert "--covariates has no effect" in get_warning_lines(result)


def test_options_that_the_data_cannot_use_are_named(
    run_command, scan_table, markers, save_table, capsys
):
    options = ["--trial-years", "3", "--cutoffs", "2", "--measure", "volume"]
    path = save_table(scan_table[["participant_id", "diagnosis", "age", "sex"]].join(markers))
    result = run_command(path, "--markers", "_m*", *options)
    saved_warnings = (result.output_directory / "logs/warnings.txt").read_text()
    for flag in options[::2]:
        assert f"{flag} has no effect" in saved_warnings
    arguments = [str(result.output_directory), "--flat", "--figure-formats", "png"]
    assert cli.main_figures(arguments) == 0
    assert "Warning: --flat has no effect" in capsys.readouterr().out


def test_unusable_path_or_invalid_option_is_refused(run_command, table_path, tmp_path):
    run_command(tmp_path / "absent").assert_error("absent", exit_code=66)
    run_command(table_path, output=table_path / "out").assert_error("Cannot write", exit_code=73)
    run_command(tmp_path, output=tmp_path).assert_error("also the input", exit_code=73)
    run_command(table_path, "--cutoffs", "65").assert_error("1 to 64", exit_code=64)
    run_command(table_path, "--draws", "many").assert_error("draws", exit_code=64)
    run_command(table_path, "--fast").assert_error("--fast", exit_code=64)


def test_dry_run_makes_the_checks_of_the_run(run_command, table_path, model_path):
    for option, value, expected_text, exit_code in [
        ("--colormap", "virids", "viridis", 64),
        ("--compare", "absent", "absent", 66),
        ("--calibrate", "absent", "absent", 66),
    ]:
        result = run_command(table_path, "--dry-run", option, value)
        result.assert_error(expected_text, exit_code=exit_code)
    result = run_command(table_path, "--dry-run", "--calibrate", model_path, "--draws", "0")
    assert "--draws has no effect" in get_warning_lines(result)
    assert "Age, mean (SD)" in result.stdout


@pytest.mark.parametrize("level", ["group", "participant"])
def test_categorical_must_name_a_covariate(run_command, table_path, level):
    options = ["--dry-run", "--covariates", "age", "scanner_code", "--categorical"]
    assert run_command(table_path, *options, "Scanner Code", level=level).exit_code == 0
    run_command(table_path, *options, "scaner_code", level=level).assert_error(
        "did you mean scanner_code", exit_code=64
    )
    run_command(table_path, *options, "age", level=level).assert_error("numeric", exit_code=64)


def test_measure_that_contradicts_the_model_is_refused(
    run_command, scan_table, save_table, model_path
):
    thickness = scan_table.select_dtypes(float).drop(columns="age").clip(1, 3) + 1
    options = ["--model", model_path, "--measure", "thickness"]
    result = run_command(save_table(scan_table.assign(**thickness)), *options, level="participant")
    result.assert_error("measure is suvr", "thickness")


def test_single_marker_is_refused(run_command, table_path):
    result = run_command(table_path, "--markers", "ctx-lh-entorhinal")
    result.assert_error("at least 2 features")
    assert "memory" not in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        "--skip_bids_validator -w scratch --mem_mb 8000 --omp-nthreads 2 --n_cpus 1 -v",
        "--skip-bids-validation --work-dir scratch --mem 8G --omp_nthreads 2 --nthreads 1 -vv",
    ],
)
def test_job_script_flags_are_accepted(run_command, table_path, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_command(table_path, "--dry-run", *options.split(), quick=False)
    assert result.exit_code == 0
    for flag in ("--skip-bids-validation", "--work-dir", "--mem-mb", "--omp-nthreads"):
        assert f"{flag} has no effect" in result.stdout
    assert "--n-jobs = 1" in result.stdout
    assert not (tmp_path / "scratch").exists()


def test_cohort_settings_are_the_defaults_of_fit(scans, caplog):
    cohort = fe.select_cohort(
        scans, fe.Settings(neighbors=4, seed=3, tolerance=None, **FIT_OPTIONS)
    )
    frames = cohort.values, cohort.is_control, cohort.covariates
    expected = fe.fit(*frames, neighbors=4, seed=3, tolerance=None, **FIT_OPTIONS)
    model = fe.fit(cohort)
    assert model.settings == expected.settings
    pd.testing.assert_frame_equal(model.events, expected.events)
    assert fe.fit(cohort, neighbors=1).settings == expected.settings | {"neighbors": 1}
    assert get_warnings(caplog) == []
    assert fe.fit(cohort, method="gmm").settings["method"] == "gmm"
    assert get_warnings(caplog) == [
        "neighbors has no effect: it applies only with method fastebm or refined."
    ]
    with pytest.raises(fe.InputError, match="^template has no effect"):
        fe.fit(cohort, method="gmm", template="mean")


def test_cohort_settings_reach_fit_subtypes(table_path):
    settings = fe.Settings(markers="ctx-lh-*temporal", subtypes=1, neighbors=4, **FIT_OPTIONS)
    cohort = fe.select_cohort(fe.read_scans(table_path, settings), settings)
    with pytest.raises(fe.InputError, match="Call fit_subtypes"):
        fe.fit(cohort)
    with pytest.raises(fe.InputError, match="infers the number"):
        fe.fit_subtypes(cohort, method="dirichlet")
    model = fe.fit_subtypes(cohort)
    assert model.settings["neighbors"] == 4
    assert len(model.counts) == 1  # "auto" would have tried a second subtype


def test_scans_settings_reach_fit_timeline(follow_up):
    settings = follow_up[0].model.settings
    assert settings.items() >= {"neighbors": 3, "seed": 5, "draws": 0}.items()


def test_select_cohort_uses_or_replaces_the_settings_of_scans(scans, caplog):
    scans = replace(scans, settings=fe.Settings(method="gmm", patient_label="MCI"))
    cohort = fe.select_cohort(scans)
    assert set(cohort.table.query("in_fit")["diagnosis"]) == {"CN", "MCI"}
    assert cohort.scans.settings.method == "gmm"
    assert fe.select_cohort(scans, fe.Settings()).table["in_fit"].all()
    assert "reset method" in get_warnings(caplog)[0]
    with pytest.raises(fe.InputError, match="changes covariates"):
        fe.select_cohort(scans, fe.Settings(covariates="age"))


def test_labels_fill_in_what_scans_do_not_state(model, scans):
    assert scans.tracers == []
    assert model.tracers == ["FTP"]
    for stage in (model.stage, model.stage_probabilities):
        pd.testing.assert_frame_equal(stage(scans, tracer="AV-1451", measure="suvr"), stage(scans))
        with pytest.raises(fe.InputError, match="these scans have MK6240"):
            stage(scans, tracer="MK6240")
    calibrated = model.calibrate(fe.select_cohort(scans), tracer="RO948", cohort="lab")
    assert calibrated.harmonization.calibrations[-1].source == ("RO948", "lab")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tracer": "MK6240"}, "tracer is given as MK6240, but scans.csv states FTP"),
        ({"cohort": "clinic"}, "cohort is given as clinic, but scans.csv states lab"),
        ({"covariates": pd.DataFrame({"Age": [1.0] * 120, "sex": "F"})}, "age is given as 1.0"),
        ({"covariates": np.ones((120, 3))}, "no column names"),
    ],
)
def test_argument_that_contradicts_scans_is_refused(model, scans, arguments, message):
    scans = fe.Scans.of(scans, tracer="FTP", cohort="lab")
    cohort = fe.select_cohort(scans)
    for function, values in [(model.stage, scans), (model.calibrate, cohort), (fe.fit, cohort)]:
        with pytest.raises(fe.InputError, match=message):
            function(values, **arguments)


def test_other_invalid_arguments_are_refused(model, scans, follow_up):
    cohort = fe.select_cohort(scans)
    with pytest.raises(fe.InputError, match="was read as suvr"):
        model.stage(scans, measure="thickness")
    with pytest.raises(fe.InputError, match="assume_comparable takes"):
        model.stage(scans, assume_comparable=["scanner"])
    with pytest.raises(fe.InputError, match="cohort.usable"):
        model.stage(cohort)
    with pytest.raises(fe.InputError, match="its own controls"):
        model.calibrate(cohort, ~cohort.is_control)
    timeline, visit_scans, visits = follow_up
    at = visits["time"].groupby(visits["person"]).max() + 1
    with pytest.raises(fe.InputError, match="given as MK6240"):
        timeline.forecast(visit_scans, **visits, at=at, tracer="MK6240")


def test_covariates_argument_extends_those_of_scans(scans):
    cohort = fe.select_cohort(scans)
    extra = pd.DataFrame({"dose": np.random.default_rng(0).normal(size=120)}, scans.values.index)
    covariates = cohort.covariates.join(extra)
    expected = fe.fit(cohort.values, cohort.is_control, covariates, **FIT_OPTIONS)
    model = fe.fit(cohort, covariates=extra[::-1], **FIT_OPTIONS)
    pd.testing.assert_frame_equal(model.zscores, expected.zscores)
    pd.testing.assert_frame_equal(model.stage(scans, covariates), model.stage(scans, extra))
    with pytest.raises(fe.InputError, match="omits sex"):
        fe.fit(cohort, covariates=covariates[["age"]])


def test_arguments_that_the_model_cannot_use_are_named(markers, small_cohort, caplog):
    model = fe.fit(
        markers, small_cohort.is_control, as_published=True, check_every_scan=True, **FIT_OPTIONS
    )
    model.stage(markers, small_cohort.covariates, cohort="lab", measure="suvr")
    subjects = [message.split()[0] for message in get_warnings(caplog)]
    assert subjects == ["check_every_scan", "covariates", "cohort", "measure"]


@pytest.mark.parametrize("method_name", ["predict", "transform", "score"])
def test_estimator_validates_columns(markers, small_cohort, method_name):
    frame = markers.assign(age=small_cohort.covariates["age"])
    by_label = fe.EventBasedModel(covariates=["age"], **FIT_OPTIONS).fit(
        frame, ~small_cohort.is_control
    )
    by_position = fe.EventBasedModel(covariates=[FEATURE_COUNT], **FIT_OPTIONS)
    by_position.fit(frame.to_numpy(), ~small_cohort.is_control)
    expected = getattr(by_label, method_name)(frame)
    for values in (frame.iloc[:, ::-1], frame.to_numpy()):
        np.testing.assert_array_equal(getattr(by_label, method_name)(values), expected)
    renamed = frame.rename(columns={frame.columns[0]: "other"})
    for values in (frame.iloc[:, 1:], frame.assign(other=1.0), renamed):
        with pytest.raises(fe.InputError, match="must have the 9 columns"):
            getattr(by_label, method_name)(values)
    for values in (frame.to_numpy()[:, 1:], frame.assign(other=1.0).to_numpy()):
        with pytest.raises(fe.InputError, match="expecting 9 features"):
            getattr(by_position, method_name)(values)


def test_negative_n_jobs_follows_joblib(markers, small_cohort, run_command, table_path):
    serial, parallel = (
        fe.EventBasedModel(draws=8, resamples=0, n_jobs=n_jobs)
        .fit(markers, ~small_cohort.is_control)
        .model_
        for n_jobs in (1, -1)
    )
    pd.testing.assert_frame_equal(parallel.events, serial.events)
    assert run_command(table_path, "--dry-run", "--n-jobs", "-1").exit_code == 0
    run_command(table_path, "--n-jobs", "0").assert_error("-1 for all", exit_code=64)


@pytest.mark.parametrize("has_axes", [False, True])
def test_labels_are_visible_and_literal(markers, small_cohort, follow_up, has_axes):
    model = fe.fit(markers, small_cohort.is_control, draws=10, resamples=0)
    counts = pd.DataFrame({"CN": [9, 1], "_m$0^$": [4, 6]}, ["0", "$^$"])
    for plot, data in [
        (fe.plot_stages, counts),
        (fe.plot_timeline, follow_up[0]),
        (fe.plot_ranks, model),
        (fe.plot_positional_variance, model),
        (fe.plot_trajectories, model),
    ]:
        figure = plot(data, ax=Figure().add_subplot() if has_axes else None)
        figure.savefig(io.BytesIO(), format="raw", dpi=30)  # "$0^$" is invalid as a formula
        labels = [text for text in figure.findobj(Text) if "_m$" in text.get_text()]
        assert labels, plot.__name__
        assert not any(label.get_parse_math() for label in labels)


def test_style_keyword_that_a_figure_does_not_read_is_named(caplog):
    flow = pd.Series({"read": 9, "fitted": 9})
    fe.plot_flow(flow, width="single", flat=False)
    assert get_warnings(caplog) == []
    fe.plot_flow(flow, width="single", views="dorsal", ax=Figure().add_subplot())
    assert [message.split()[0] for message in get_warnings(caplog)] == ["views", "width"]
