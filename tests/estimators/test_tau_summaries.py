"""The tau summaries equal values that are worked out here."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastebm_neuro as fe
from fastebm_neuro.atlas.desikan import load_regions
from fastebm_neuro.data.disclosure import suppress_small_counts
from fastebm_neuro.estimators.tau_summaries import learn_cutoffs

STRUCTURES = ["entorhinal", "fusiform", "inferiortemporal", "middletemporal"]
CORTEX = [f"ctx-{side}-{structure}" for structure in STRUCTURES for side in ("lh", "rh")]
AMYGDALA = ["Left-Amygdala", "Right-Amygdala"]
COMPOSITES = ["meta_temporal", "medial_temporal", "temporoparietal", "regions"]
COMPOSITES += [f"braak_{number}" for number in (1, 3, 4, 5, 6)]
CUTOFFS = dict.fromkeys(COMPOSITES, 1.3) | {"temporoparietal_high": 2}
FIT_OPTIONS = {"resamples": 0, "draws": 0}


def test_summaries_equal_hand_calculation(tau_model):
    values = pd.DataFrame(1.0, list("abcdef"), tau_model.events.index)
    values.loc["b", CORTEX[:2]] = 2
    values.loc["c", CORTEX] = 1.8
    values.loc["d"] = np.where(values.columns.str.contains("-rh-"), 3, 2)
    values.loc["e", CORTEX] = np.nan
    amyloid = pd.Series([0, 1, 1, 1, 1, 1], list("fedcba"))
    table = tau_model.compute_tau_summaries(values, amyloid=amyloid, tau_cutoffs=CUTOFFS)
    positivity = tau_model.compute_region_positivity(values, tau_cutoffs=CUTOFFS)

    volumes = load_regions()["volume"][CORTEX].to_numpy()
    entorhinal_fraction = volumes[:2].sum() / volumes.sum()
    right_fraction = volumes[1::2].sum() / volumes.sum()
    expected_suvrs = [1, 1 + entorhinal_fraction, 1.8, 2 + right_fraction, np.nan, 1]
    np.testing.assert_allclose(table["meta_temporal_suvr"], expected_suvrs)
    assert table["is_tau_positive"].tolist() == [False, False, True, True, pd.NA, False]
    np.testing.assert_equal(table["braak_stage"].to_numpy(), [0, 1, 4, 6, np.nan, 0])
    assert table["positive_region_count"].tolist() == [0, 2, 8, 64, 0, 0]
    np.testing.assert_allclose(table["laterality_index"], [0, 0, 0, 100 * 1 / 5, 0, 0])
    assert table["biological_stage"].fillna("").tolist() == ["A", "B", "C", "D", "", ""]
    assert set(positivity.columns[positivity.loc["c"] == 1]) == set(CORTEX)
    assert positivity.loc["e"].isna().sum() == 8


def test_cutoffs_use_only_unaffected_controls_and_split_the_positive_scans():
    suvr = np.r_[[1.0, 1.1, 1.2, 1.3, 1.4], np.linspace(1.9, 2.1, 20), np.linspace(2.9, 3.1, 10)]
    values = pd.DataFrame(dict.fromkeys(CORTEX, suvr))
    cutoffs = learn_cutoffs(values, values[[]], suvr < 1.5, is_stated_suvr=True)

    assert cutoffs.pop("temporoparietal_high") == 2.5
    assert set(cutoffs.values()) == {1.595}  # 1.2 + 2.5 * sqrt(0.1 / 4)


def test_cutoff_is_near_that_of_the_truly_unaffected_controls(tau_cohort, tau_model):
    is_unaffected = tau_cohort.is_control & ~np.isfinite(tau_cohort.people["time"])
    suvr = tau_cohort.values[CORTEX[0]][is_unaffected]
    expected = suvr.mean() + 2.5 * suvr.std()
    assert tau_model.tau_cutoffs[CORTEX[0]] == pytest.approx(expected, abs=0.05)
    all_controls = tau_cohort.values[CORTEX[0]][tau_cohort.is_control]
    assert all_controls.mean() + 2.5 * all_controls.std() > expected + 0.25


def test_meta_temporal_uses_the_best_definition_of_each_scan(numeric_table, save_table):
    table = numeric_table.assign(**dict.fromkeys(AMYGDALA, 1.5), META_TEMPORAL_SUVR=1.25)
    table[[f"{name}_volume" for name in CORTEX + AMYGDALA]] = [1000] * 8 + [4000] * 2
    table["INFERIORCEREBELLUM_SUVR"] = 1.25
    table.loc[1:3, "META_TEMPORAL_SUVR"] = np.nan
    table.loc[2, f"{CORTEX[0]}_volume"] = np.nan
    table.loc[3, AMYGDALA[0]] = np.nan
    settings = fe.Settings(tau_cutoffs={"meta_temporal": 1.01})
    cohort = fe.select_cohort(fe.read_scans(save_table(table), settings))
    model = fe.fit(cohort, **FIT_OPTIONS)
    summaries = model.compute_tau_summaries(cohort.usable)[:4]

    cortex_means = table[CORTEX].mean(axis=1)
    atlas_volumes = load_regions()["volume"][CORTEX + AMYGDALA]
    atlas_mean = np.average(table.loc[2, CORTEX + AMYGDALA], weights=atlas_volumes)
    expected = np.array([1.25, (cortex_means[1] + 1.5) / 2, atlas_mean, cortex_means[3]]) / 1.25
    np.testing.assert_allclose(summaries["meta_temporal_suvr"], expected)
    definitions = ["supplied", "volume_weighted", "atlas_weighted", "volume_weighted_cortex"]
    assert summaries["meta_temporal_definition"].tolist() == definitions
    assert summaries["is_tau_positive"].tolist() == (expected > 1.01).tolist()


def test_pooled_summaries_are_on_the_reference_scale(small_cohort):
    values = small_cohort.values[CORTEX].copy()
    tracer = np.where(values.index % 3, "FTP", "MK6240")
    is_other = tracer == "MK6240"
    expected = np.average(values, axis=1, weights=load_regions()["volume"][CORTEX])[is_other]
    values[is_other] = 2 * values[is_other] - 0.5
    model = fe.fit(values, small_cohort.is_control, tracer=tracer, **FIT_OPTIONS)
    suvr = model.compute_tau_summaries(values[is_other], tracer="MK6240")["meta_temporal_suvr"]

    assert np.abs(suvr - expected).mean() < 0.1  # unconverted, the error is over 0.6
    np.testing.assert_allclose(suvr, model.tau_summaries["meta_temporal_suvr"][is_other])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tau_cutoffs": {"metatemporal": 1.3}}, "names metatemporal.*meta_temporal"),
        ({"tau_cutoffs": {"braak_2": 1.3}}, "names braak_2, for which the model has no cut-off"),
        ({"tau_cutoffs": {"regions": 130}}, "a number from 0.1 to 20"),
        ({"tau_cutoffs": {"temporoparietal": 9}}, "must exceed temporoparietal"),
        ({"amyloid": [40, 0]}, "For centiloids"),
    ],
)
def test_invalid_argument_raises_input_error(tau_cohort, tau_model, options, message):
    with pytest.raises(fe.InputError, match=message):
        tau_model.compute_tau_summaries(tau_cohort.values[:2], **options)


def test_model_without_cutoffs_raises_input_error(small_cohort):
    thickness = 4 - small_cohort.values[CORTEX]
    model = fe.fit(thickness, small_cohort.is_control, **FIT_OPTIONS)
    with pytest.raises(fe.InputError, match="need regional SUVR"):
        model.compute_tau_summaries(thickness)
    with pytest.raises(fe.InputError, match="an earlier release saved it"):
        fe.load(Path(__file__).parents[1] / "fixtures/model_v1.json").compute_tau_summaries(
            thickness
        )


@pytest.mark.parametrize(
    ("counts", "expected"),
    [([9, 0, 5], [9, 0, 5]), ([9, 0, 1, 7], [9, 0, -1, -1]), ([9, 3, 4, 4], [9, -1, -1, -1])],
)
def test_small_counts_cannot_be_derived_from_their_total(counts, expected):
    assert suppress_small_counts(pd.Series(counts)).fillna(-1).tolist() == expected
