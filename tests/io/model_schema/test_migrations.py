"""Format version 2 files open whole, and give the results of the release that wrote them.

Commit 4578788 wrote the models, and computed the expected tables from invented scans.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe

DATA_DIRECTORY = Path(__file__).parents[2] / "fixtures"
FIXTURE_NAMES = ["model_v2_timeline", "model_v2_atlas", "model_v2_wide"]


def read_expected_tables(name):
    content = gzip.decompress((DATA_DIRECTORY / f"{name}_expected.json.gz").read_bytes())
    return {key: pd.DataFrame(**table) for key, table in json.loads(content).items()}


def load_fixture(name, directory, is_saved_again):
    path = directory / "model.json"
    path.write_bytes(gzip.decompress((DATA_DIRECTORY / f"{name}.json.gz").read_bytes()))
    if is_saved_again:
        fe.load(path).save(path)
    return fe.load(path)


def assert_table_matches(actual, expected):
    assert list(actual.index) == list(expected.index)
    for column, expected_values in expected.items():
        if pd.api.types.is_numeric_dtype(expected_values):
            np.testing.assert_allclose(
                actual[column].astype(float), expected_values, rtol=1e-5, atol=1e-6
            )
        else:
            assert actual[column].dropna().tolist() == expected_values.dropna().tolist()


def get_source_labels(scans):
    return {name: scans[name] for name in ("tracer", "cohort") if name in scans}


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_version_2_file_reproduces_events_and_stages(name, is_saved_again, tmp_path):
    model = load_fixture(name, tmp_path, is_saved_again)
    expected = read_expected_tables(name)
    scans = expected["scans"]
    arguments = scans[model.events.index], scans.filter(["age", "sex", "site"])
    labels = get_source_labels(scans)

    assert_table_matches(model.stage(*arguments, **labels), expected["stages"])
    assert_table_matches(
        model.stage_probabilities(*arguments, **labels), expected["stage_probabilities"]
    )
    for attribute in expected.keys() & {"events", "sources", "ranks"}:
        assert_table_matches(getattr(model, attribute), expected[attribute])


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_version_2_file_reproduces_timeline_and_forecasts(is_saved_again, tmp_path):
    timeline = load_fixture("model_v2_timeline", tmp_path, is_saved_again).timeline
    expected = read_expected_tables("model_v2_timeline")
    scans = expected["scans"]

    forecast = timeline.forecast(
        scans[timeline.events.index],
        scans[["age", "sex"]],
        person=scans["person"],
        time=scans["age"],
        at=scans.groupby("person")["age"].max() + 2,
        **get_source_labels(scans),
    )

    for statistic in ("mean", "low", "high"):
        assert_table_matches(getattr(forecast, statistic), expected[f"forecast_{statistic}"])
    assert_table_matches(timeline.events, expected["timeline_events"])
    assert_table_matches(timeline.compute_curves(), expected["timeline_curves"])
    assert_table_matches(timeline.plan_trial(), expected["trials"])
    for label in (1, 2):
        assert_table_matches(timeline.subtypes[label].events, expected[f"timeline_events_{label}"])


def test_version_2_file_restores_its_atlas(tmp_path):
    model = load_fixture("model_v2_atlas", tmp_path, is_saved_again=False)

    assert model.atlas.name == "Patches"
    for hemisphere in "LR":
        expected_names = {f"Net_{hemisphere}H_{number}" for number in range(1, 11)}
        assert set(model.atlas.get_vertex_labels(hemisphere)) == expected_names | {""}


def list_key_paths(content, prefix=""):
    if isinstance(content, list):
        return {path for item in content[:1] for path in list_key_paths(item, prefix)}
    if not isinstance(content, dict):
        return set()
    return {
        path
        for key, value in content.items()
        for path in {f"{prefix}/{key}"} | list_key_paths(value, f"{prefix}/{key}")
    }


@pytest.mark.parametrize("name", FIXTURE_NAMES)
def test_saving_again_keeps_every_key_of_version_2(name, tmp_path):
    original = json.loads(gzip.decompress((DATA_DIRECTORY / f"{name}.json.gz").read_bytes()))
    load_fixture(name, tmp_path, is_saved_again=True)
    saved = json.loads((tmp_path / "model.json").read_text())

    assert list_key_paths(original) <= list_key_paths(saved)


@pytest.mark.parametrize("name", ["model_v1", "model_v1_subtypes"])
def test_braak_validation_accepts_a_version_1_file(name):
    model = fe.load(DATA_DIRECTORY / f"{name}.json")
    assert set(fe.validation.braak(model).table.index) <= set(model.events.index)
