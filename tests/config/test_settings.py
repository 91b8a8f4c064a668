"""Settings validates and documents its fields."""

import inspect
import re
from dataclasses import fields

import pytest

import fastebm_neuro as fe


def test_docstring_lists_every_field_with_its_default():
    docstring = inspect.getdoc(fe.Settings)
    documented_names = re.findall(r"^(\w+) : .*\n    \S", docstring, re.MULTILINE)
    assert documented_names == [field.name for field in fields(fe.Settings)]
    assert "window : int, default=183" in docstring


@pytest.mark.parametrize("threshold", ["", float("inf")])
def test_clock_threshold_must_be_a_finite_number(threshold):
    with pytest.raises(fe.InputError, match="clock takes a number, not"):
        fe.Settings(clock={"X": threshold})


def test_only_optional_fields_accept_none():
    assert fe.Settings(tolerance=None).tolerance is None
    for name in ("draws", "method", "covariates", "columns"):
        with pytest.raises(fe.InputError, match=f"^{name} takes .*, not None"):
            fe.Settings(**{name: None})


def test_error_names_the_parameter_or_the_option(run_command):
    with pytest.raises(fe.InputError, match="^trial_power takes a number from 0.5 to 0.999, not 2"):
        fe.Settings(trial_power=2)
    result = run_command("absent.csv", "--trial-power", "2")
    result.assert_error("--trial-power takes a number from 0.5 to 0.999", exit_code=64)
