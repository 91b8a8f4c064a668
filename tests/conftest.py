"""Fixtures that several test files share. Every cohort is invented."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import joblib
import pandas as pd
import pytest
from hypothesis import settings

import fastebm_neuro as fe
from fastebm_neuro import cli
from fastebm_neuro.estimators import fitted_model
from fastebm_neuro.models.progression.fit import fit_one_order
from tests.support.command import QUICK_OPTIONS, CommandResult

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def share_progression_fits():
    """Fit the progression model once for equal arguments, as many tests read the same cohort."""
    states = {}

    def fit_once(initial, selection, seed):
        key = joblib.hash([initial, selection.z, selection.is_control, selection.is_normal, seed])
        if key not in states:
            states[key] = fit_one_order(initial, selection, seed)
        return states[key]

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(fitted_model, "fit_one_order", fit_once)
        yield


@pytest.fixture
def disable_fit_sharing(monkeypatch):
    """Undo `share_progression_fits`, for a test that two fits of equal data are identical."""
    monkeypatch.setattr(fitted_model, "fit_one_order", fit_one_order)


@pytest.fixture
def limit_trajectory_panels(monkeypatch):
    """Draw one row of panels. All of them are the slowest figure, which has its own tests."""
    monkeypatch.setattr("fastebm_neuro.plotting.trajectories.MAX_ROWS", 1)


@pytest.fixture
def reduce_figure_cost(monkeypatch, limit_trajectory_panels):
    """Draw each figure at 50 dpi and the GIF with 3 frames, by default in this process.

    Worker processes see no patch. tests/reporting/test_figures.py overrides this fixture.
    """
    monkeypatch.setattr("fastebm_neuro.plotting.export.PRINT_DPI", 50)
    monkeypatch.setattr("fastebm_neuro.plotting.animation.GIF_DPI", 50)
    monkeypatch.setattr("fastebm_neuro.plotting.animation.MAX_STEPS", 2)
    monkeypatch.setattr("fastebm_neuro.utils.parallel.MAX_DEFAULT_JOBS", 1)


@pytest.fixture
def select_figures(monkeypatch):
    """A function that restricts the figures of later runs to those with the given file stems."""
    from fastebm_neuro.reporting import figures

    start_figures = figures.start_figures

    def restrict_figures(*names):
        def start_selected_figures(run, settings, list_specs):
            def list_selected_specs(*arguments):
                return (spec for spec in list_specs(*arguments) if spec.name in names)

            return start_figures(run, settings, list_selected_specs)

        monkeypatch.setattr(figures, "start_figures", start_selected_figures)

    return restrict_figures


@pytest.fixture
def run_command(tmp_path, capsys, reduce_figure_cost):
    """Call the command in this process. `quick` adds options that shorten a fit."""

    def run(source, *options, level="group", output=None, quick=True):
        directory = output or tmp_path / "out"
        is_fit = level == "group" and "--calibrate" not in options
        arguments = [source, directory, level]
        if quick:
            arguments += QUICK_OPTIONS if is_fit else ["--n-jobs", "1"]
        exit_code = cli.main([str(argument) for argument in [*arguments, *options]])
        return CommandResult(exit_code, *capsys.readouterr(), directory)

    return run


@pytest.fixture(scope="session")
def tau_cohort():
    """1,165 scans by 64 regions."""
    return fe.simulate.tau_cohort(seed=1)


@pytest.fixture(scope="session")
def tau_model(tau_cohort):
    return fe.fit(tau_cohort.values, tau_cohort.is_control, tau_cohort.covariates)


@pytest.fixture(scope="session")
def small_cohort():
    """120 scans by 68 regions."""
    return fe.simulate.tau_cohort((60, 35, 25), regions="dk68", seed=2)


@pytest.fixture(scope="session")
def tiny_cohort():
    """20 scans by 68 regions."""
    return fe.simulate.tau_cohort((12, 3, 5), regions="dk68", seed=4)


@pytest.fixture(scope="session")
def numeric_table(small_cohort):
    """`small_cohort` as one input table. Tests must not modify it."""
    people = small_cohort.people[["diagnosis", "age", "sex"]].round(1)
    table = pd.concat([people, small_cohort.values.round(3).sort_index(axis=1)], axis=1)
    table.insert(0, "participant_id", [f"p{row:03d}" for row in table.index])
    return table


@pytest.fixture
def wide_table(numeric_table):
    """A copy of `numeric_table` as text, for a test to modify."""
    return numeric_table.astype(str).astype(object)


@pytest.fixture
def save_table(tmp_path):
    def write_csv(table, name="table.csv", **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return write_csv


@pytest.fixture(scope="session")
def _adni_export(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    return directory, fe.simulate.write_adni_export(directory, (90, 50, 30), seed=3)


@dataclass
class AdniExport:
    """A copy of an ADNI-like export. `name` is a substring of one file's name."""

    directory: Path
    truth: object

    def find_file(self, name):
        return next(self.directory.glob(f"*{name}*"))

    def read_table(self, name):
        return pd.read_csv(self.find_file(name), dtype=object, keep_default_na=False)

    def edit_table(self, name, transform):
        transform(self.read_table(name)).to_csv(self.find_file(name), index=False)


@pytest.fixture
def adni_export(_adni_export, tmp_path):
    directory, truth = _adni_export
    return AdniExport(shutil.copytree(directory, tmp_path / "downloads"), truth)
