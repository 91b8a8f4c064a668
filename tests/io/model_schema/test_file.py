"""Saving and loading model.json."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.models.progression.parameters import GRID

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures"


@pytest.mark.parametrize("options", [{}, {"draws": 0, "resamples": 0, "tolerance": None}])
def test_save_and_load_round_trip(tmp_path, options):
    cohort = fe.simulate.sigmoid_cohort(200, 3, 0.3)
    values = np.column_stack([cohort.values, np.resize([0, 1, 1, 0.0], 200)])
    model = fe.fit(values, cohort.is_control, **options)
    model.save(tmp_path / "model.json")
    loaded = fe.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.events, model.events, check_exact=True)
    pd.testing.assert_frame_equal(loaded.stage(values), model.stage(values))
    assert (loaded.settings, loaded.diagnostics) == (model.settings, model.diagnostics)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "model.json").read_text()


@pytest.mark.parametrize("name", ["model_v1", "model_v1_subtypes", "model_v1_site"])
def test_version_1_file_reproduces_events_and_stages(name, tmp_path):
    """The models and the tables of invented scans were written by format version 1."""
    model = fe.load(FIXTURE_DIRECTORY / f"{name}.json")
    scans = pd.read_csv(FIXTURE_DIRECTORY / f"{name}_scans.csv")
    saved = json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())
    for label, events in [(None, model.events), *model.subtypes.items()]:
        expected = saved["subtypes"][str(label)] if label else saved["events"]
        assert events.reset_index(names="name").to_dict("list") == expected | {
            "reached": [True] * len(events)
        }
    assert len(model.subtypes) == len(saved["subtypes"])
    assert (model.settings, model.data) == (
        saved["settings"] | {"as_published": False},
        saved["data"],
    )
    expected = scans.filter(regex="^(stage|misfit|subtype)")
    model.save(tmp_path / "again.json")
    for loaded in (model, fe.load(tmp_path / "again.json")):
        np.testing.assert_allclose(loaded.stage(scans, scans)[list(expected)], expected, rtol=1e-5)


def test_model_file_has_no_participant_level_data(wide_table, save_table, run_command):
    text = (run_command(save_table(wide_table)).output_directory / "model.json").read_text()

    def collect_lengths(value):
        items = value.values() if isinstance(value, dict) else value
        nested = [collect_lengths(item) for item in items if isinstance(item, dict | list)]
        return {len(value)}.union(*nested)

    # Curves are tabulated on the grid; every other list has at most one item per feature.
    content = json.loads(text)
    assert len(content.pop("tau_cutoffs")) == 64 + 9  # the regions and the composites
    assert max(collect_lengths(content) - {len(GRID)}) == 64 < len(wide_table)
    assert "p001" not in text and "table.csv" not in text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"scale": [0.', '"scale": [1.'), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "Upgrade"),
        (lambda text: '{"Name": "a dataset"}', "not a fastebm-neuro model"),
        (lambda text: "[" * 100_000, "damaged"),
    ],
)
def test_invalid_model_file_raises_input_error(tmp_path, damage, message):
    (tmp_path / "bad.json").write_text(damage((FIXTURE_DIRECTORY / "model_v1.json").read_text()))
    with pytest.raises(fe.InputError, match=f"bad.json.*{message}"):
        fe.load(tmp_path / "bad.json")
