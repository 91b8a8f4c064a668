"""Table 1 against SciPy."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact, kruskal

import fastebm_neuro as fe
from fastebm_neuro.data.table_one import Grouping, build_group_tables
from fastebm_neuro.io.writers.tables import build_cohort_tables


def test_summaries_and_p_values_match_scipy():
    rng = np.random.default_rng(0)
    groups = pd.Series(["a"] * 30 + ["b"] * 20 + ["untested"] * 10)
    age = pd.Series(rng.normal(70, 5, 60) + 20 * (groups == "untested"))
    flag = pd.Series(rng.random(60) < 0.4, dtype="boolean")
    (table,) = build_group_tables(
        pd.DataFrame({"Age": age, "Flag": flag}), [Grouping(groups, untested_labels=("untested",))]
    )
    assert table.loc["Age, mean (SD)"].tolist()[2:] == [
        f"{age[50:].mean():.1f} ({age[50:].std():.1f})",
        f"{age.mean():.1f} ({age.std():.1f})",
        f"{kruskal(age[:30], age[30:50]).pvalue:.3f}",
    ]
    assert table["p"]["Flag"] == f"{fisher_exact(pd.crosstab(groups[:50], flag[:50])).pvalue:.3f}"


def test_subtype_p_values_exclude_undetermined_people(wide_table, save_table):
    cohort = fe.select_cohort(fe.read_scans(save_table(wide_table)))
    ages = cohort.table["age"]
    subtype = pd.Series(1 + ages.index % 2, ages.index).where(ages > ages.median())
    model = SimpleNamespace(
        subtypes={1: None, 2: None}, scans=subtype.to_frame("subtype"), tau_cutoffs={}
    )
    summary = build_cohort_tables(cohort, model, {})["cohort_by_subtype"][0].set_index("measure")

    assert summary["Undetermined"]["People"] == str(subtype.isna().sum())
    expected = kruskal(ages[subtype == 1], ages[subtype == 2]).pvalue
    assert summary["p"]["Age, mean (SD)"] == f"{expected:.3f}"


def test_measure_that_is_constant_at_the_printed_precision_has_no_p_value():
    measures = pd.DataFrame({"Years": np.repeat([730, 731], 10) / 365.25, "Age": np.arange(20.0)})
    (table,) = build_group_tables(measures, [Grouping(pd.Series(np.repeat(["a", "b"], 10)))])
    assert table["p"][["Years, mean (SD)", "Age, mean (SD)"]].tolist() == ["n/a", "<0.001"]
