"""The scans that were read, with the result of cohort selection for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from fastebm_neuro.data.disclosure import merge_small_groups
from fastebm_neuro.data.exclusions import LATER_SCAN_REASON, NO_SCAN_REASON, ExclusionReason
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import ReaderOutput, Scans
from fastebm_neuro.data.table_one import (
    CDR_MEASURE,
    META_TEMPORAL_MEASURE,
    NOT_AVAILABLE,
    Grouping,
    build_group_tables,
)


@dataclass(frozen=True)
class Cohort:
    """The result of `select_cohort`.

    Attributes
    ----------
    scans
        Every scan that was read.
    table
        `scans.info` with the columns `time` (years), `is_control`, `in_fit`, `usable`, `reason`
        and `detail`. A usable scan can be staged even if it is not fitted.
    reasons
        The exclusion criteria, in the order in which they were applied.
    """

    scans: Scans
    table: pd.DataFrame
    reasons: tuple[ExclusionReason, ...]

    @property
    def reader_output(self) -> ReaderOutput:
        assert self.scans.reader_output
        return self.scans.reader_output

    @cached_property
    def fitted(self) -> Scans:
        """The scans that `fit` uses, one for each participant."""
        return self.scans.select_rows(self.table["in_fit"].to_numpy())

    @cached_property
    def usable(self) -> Scans:
        """The scans that can be staged."""
        return self.scans.select_rows(self.table["usable"].to_numpy())

    @property
    def values(self) -> pd.DataFrame:
        """The fitted scans' values, shape (n_fitted, n_features)."""
        return self.fitted.labelled_values

    @property
    def covariates(self) -> pd.DataFrame:
        """The fitted scans' covariates, shape (n_fitted, n_covariates)."""
        return self.fitted.covariates

    @property
    def is_control(self) -> pd.Series:
        """The control mask of the fitted scans."""
        return self.table["is_control"][self.table["in_fit"]]

    @property
    def diagnostic_groups(self) -> pd.Series:
        """Each fitted scan's diagnosis; with " A+" for a patient who has a control's diagnosis."""
        diagnoses = self.table["diagnosis"][self.table["in_fit"]]
        is_control = self.is_control.astype(bool)
        # Only amyloid status can make a patient of someone with the controls' diagnosis.
        return diagnoses.mask(
            ~is_control & diagnoses.isin(diagnoses[is_control]), diagnoses + " A+"
        )

    @property
    def is_eligible(self) -> pd.Series:
        """By scan: whether it is fitted, or would be if it were the participant's first."""
        return self.table["in_fit"] | (self.table["reason"] == LATER_SCAN_REASON.text)

    def exclude_scans(self, scans: pd.Index, reason: ExclusionReason) -> "Cohort":
        """Return a cohort in which the scans with these labels are not fitted, but stay usable."""
        is_excluded = self.table.index.isin(scans)
        table = self.table.assign(
            reason=self.table["reason"].mask(is_excluded, reason.text),
            in_fit=self.table["in_fit"] & ~is_excluded,
        )
        return Cohort(self.scans, table, (*self.reasons, reason))

    def build_summary(self, groups: pd.Series | None = None) -> pd.DataFrame:
        """Build Table 1 of the fitted participants, by diagnosis or by the labels in `groups`."""
        return self.build_summaries([] if groups is None else [Grouping(groups)])[-1]

    def build_summaries(
        self, groupings: Sequence[Grouping], meta_temporal: pd.Series | None = None
    ) -> list[pd.DataFrame]:
        """Build Table 1 by diagnosis and then by each grouping, safe to publish together.

        `meta_temporal` is a model's meta-temporal SUVR by scan.
        """
        fitted = self.table[self.table["in_fit"]]
        fitted = fitted.sort_values(["is_control", "diagnosis"], ascending=False)
        is_control = fitted["is_control"].astype(bool)
        diagnoses = _merge_small_diagnoses(self.diagnostic_groups[fitted.index], is_control)
        merged_groupings = [Grouping(diagnoses, omitted_measures=("Diagnosis",))]
        for grouping in groupings:
            labels = grouping.labels.reindex(fitted.index).sort_values(kind="stable")
            merged_groupings.append(replace(grouping, labels=merge_small_groups(labels)))
        measures = self._characteristics.loc[fitted.index].assign(
            **{META_TEMPORAL_MEASURE: meta_temporal}, Diagnosis=diagnoses
        )
        table, *other_tables = build_group_tables(measures, merged_groupings)

        control_fractions = [*is_control.groupby(diagnoses, sort=False).mean(), is_control.mean()]
        roles = [{1: "control", 0: "patient"}.get(value, "both") for value in control_fractions]
        table.loc["Role"] = [*roles, NOT_AVAILABLE]
        return [table.loc[["Role", *table.index[:-1]]], *other_tables]

    @cached_property
    def _characteristics(self) -> pd.DataFrame:
        """The measures of Table 1, shape (n_scans, n_measures)."""
        table = self.table
        demographics = self.reader_output.demographics.reindex(
            columns=["education", "apoe", "mmse", "cdr_global", "cdr_sum_of_boxes"]
        )
        times = table["time"][table["usable"]].groupby(table["person"])
        follow_up_years = (times.transform("max") - times.transform("min")).reindex(table.index)
        follow_up_years = follow_up_years.round(6)  # equal intervals must tie in a rank test
        has_follow_up = follow_up_years > 0
        measures = {
            "Age": table["age"].astype(float),
            "Female": (table["sex"] == "F").astype("boolean").where(table["sex"].notna()),
            "Years of education": demographics["education"],
            "APOE e4 carrier": demographics["apoe"].astype("boolean"),
            "MMSE": demographics["mmse"],
            CDR_MEASURE: demographics["cdr_global"],
            "CDR sum of boxes": demographics["cdr_sum_of_boxes"],
            "Centiloids": table.reindex(columns=["centiloids"])["centiloids"],
            "Amyloid-positive": table.reindex(columns=["amyloid"])["amyloid"].astype("boolean"),
            "With follow-up": has_follow_up.astype("boolean") if has_follow_up.any() else None,
            "Years of follow-up": follow_up_years.where(has_follow_up),
        }
        for name in ("tracer", "cohort"):
            has_several_levels = table[name][table["in_fit"]].nunique() > 1
            measures[name.capitalize()] = table[name] if has_several_levels else None
        return pd.DataFrame(measures)

    def get_group_labels(self, name: str) -> pd.Series:
        """Return each scan's label for one name in `Settings.groups`."""
        labels = self.reader_output.group_labels
        return labels[name] if name in labels else self.table[normalize_label(name)]

    def flow(self) -> pd.Series:
        """Count the scans `read`, those that each reason excluded in turn, and those `fitted`."""
        excluded = {reason.text: count for reason, count in self.count_exclusions().items()}
        scan_count = len(self.table) - excluded.pop(NO_SCAN_REASON.text, 0)
        counts = {"read": scan_count} | excluded | {"fitted": self.table["in_fit"].sum()}
        return pd.Series(counts, name="scans").rename_axis("step")

    def count_exclusions(self) -> dict[ExclusionReason, int]:
        """Count the scans of each reason that excluded any, in the order of `reasons`."""
        counts = self.table["reason"].value_counts()
        return {
            reason: int(counts[reason.text]) for reason in self.reasons if reason.text in counts
        }


def _merge_small_diagnoses(labels: pd.Series, is_control: pd.Series) -> pd.Series:
    """Return each participant's column in Table 1, with controls first and small groups merged."""
    return pd.concat([merge_small_groups(labels[mask]) for mask in (is_control, ~is_control)])
