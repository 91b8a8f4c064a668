"""Covariate adjustment through the API: small sites, confounding and implausible values."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.mixed_linear_model import MixedLM

import fastebm_neuro as fe

FIT_OPTIONS = {"draws": 50, "resamples": 0}


def test_covariate_in_other_units_flags_its_scan(small_cohort):
    covariates = pd.DataFrame({"ICV": 1300.0 + 3 * np.arange(120)})
    model = fe.fit(small_cohort.values, small_cohort.is_control, covariates, **FIT_OPTIONS)
    flags = model.stage(small_cohort.values[:3], pd.DataFrame({"ICV": [1.5, 1750, 1.5e6]}))["flag"]
    assert flags.notna().tolist() == [True, False, True]
    assert "ICV is far outside" in flags[0]


def test_sites_of_four_controls_are_adjusted_but_not_saved(tmp_path):
    cohort = fe.simulate.tau_cohort((100, 60, 40), seed=6)
    site_indices = cohort.is_control.groupby(cohort.is_control).cumcount() % 25
    values = cohort.values + np.random.default_rng(0).normal(0, 0.2, (25, 64))[site_indices]
    covariates = cohort.covariates.assign(site=site_indices.map("s{}".format))
    unadjusted_model = fe.fit(values, cohort.is_control, cohort.covariates, **FIT_OPTIONS)
    model = fe.fit(values, cohort.is_control, covariates, **FIT_OPTIONS)

    unadjusted_error = cohort.misordered(unadjusted_model.events["rank"])
    assert cohort.misordered(model.events["rank"]) < min(0.12, 0.8 * unadjusted_error)
    model.save(tmp_path / "model.json")
    assert fe.load(tmp_path / "model.json").adjustment.terms == ["age", "sex: M - F"]
    assert '"s7"' not in (tmp_path / "model.json").read_text()


def test_small_site_effects_match_a_mixed_model():
    rng = np.random.default_rng(1)
    sites = np.arange(260) % 40
    values = rng.normal(0, 0.7, (40, 30))[sites] + rng.normal(size=(260, 30))
    is_control = np.arange(260) < 240
    covariates = pd.DataFrame({"site": sites})
    adjustment = fe.fit(values, is_control, covariates, as_published=True, **FIT_OPTIONS).adjustment

    site_effects = adjustment.coefficients[1:, adjustment.features.index(0)]
    mixed_model = MixedLM(values[is_control, 0], np.ones(240), sites[is_control].astype(str)).fit()
    random_effects = mixed_model.random_effects
    expected = [random_effects[level].iloc[0] for level in adjustment.covariates[0].small_levels]
    np.testing.assert_allclose(site_effects, expected, atol=0.15)


@pytest.mark.parametrize("name", ["site", "scanner_age"])
def test_covariate_confounded_with_diagnosis_is_refused(small_cohort, name):
    columns = {
        "site": np.where(small_cohort.is_control, "A", "B"),
        "scanner_age": np.arange(120) + 200 * small_cohort.is_control,
    }
    with pytest.raises(fe.InputError, match=f"{name} cannot be told from diagnosis"):
        fe.fit(small_cohort.values, small_cohort.is_control, pd.DataFrame({name: columns[name]}))


def test_methods_text_reports_only_applied_steps(wide_table, save_table, run_command):
    ages = wide_table["age"].mask(wide_table.index < 7)
    table_path = save_table(wide_table.assign(site="only", age=ages, PET_date="2020-01-15"))
    result = run_command(table_path, "--covariates", "age", "site", "--patient-label", "Dementia")
    assert result.exit_code == 0, result.stderr

    methods_text = (result.output_directory / "logs/CITATION.md").read_text("utf-8")
    mci_count = (wide_table["diagnosis"][7:] == "MCI").sum()
    assert f"7 (no age); {mci_count} (another diagnosis)" in methods_text
    assert "adjusted for age by" in methods_text
    assert "within" not in methods_text
    assert "quality" not in methods_text
    assert "faults" not in result.stdout
