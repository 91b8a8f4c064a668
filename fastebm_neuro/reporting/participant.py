"""Render each participant's HTML page: their scans' stages and z-scores under a saved model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fastebm_neuro.data.titles import format_feature_title
from fastebm_neuro.estimators import event_table
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.estimators.summaries import bin_stages
from fastebm_neuro.reporting import brain
from fastebm_neuro.reporting.course import TypicalCourse
from fastebm_neuro.reporting.heterogeneity import FLAG_DESCRIPTIONS
from fastebm_neuro.reporting.html import render_template
from fastebm_neuro.reporting.measurement_text import describe_measure, get_feature_noun

MAX_PAGES = 1000
Z_SCORE_LIMIT_STEP = 10  # a map's colour scale ends at the first multiple that no z-score exceeds
SCAN_COLUMNS = (
    "age",
    "stage",
    "stage_low",
    "stage_high",
    "affected_probability",
    "subtype",
    "years",
)


@dataclass(frozen=True)
class StageHistogram:
    """The model's cohort by stage, and one scan's position in it."""

    fractions: pd.Series  # of the cohort, by bin label
    scan_bin: str
    interval_bins: set[str]  # those that the scan's 95% interval overlaps
    last_stage: int
    earlier_fraction: float  # of the cohort, at a lower stage than the scan


@dataclass(frozen=True)
class ScanSummary:
    """What a page shows of a participant's last staged scan."""

    scan: pd.Series  # its row of `ParticipantPages.scans`
    histogram: StageHistogram
    brain_map: brain.BrainMap
    feature_table: pd.DataFrame
    has_forecast: bool
    passed_features: list[str] | None  # by decreasing z-score; None unless every event is known


@dataclass(frozen=True)
class ParticipantPages:
    """An iterable of (participant id, HTML).

    Attributes
    ----------
    scans
        A row for each scan, in chronological order, with its stage and any years, or a `flag`.
        A participant with a `person_flag` from the timeline has no years.
    values, z_scores
        Shape (n_usable_scans, n_features). Z-scores are in SDs of the unaffected, and positive in
        the direction of disease.
    event_probabilities
        Shape (n_usable_scans, n_modelled_features).
    forecasts
        A row for each participant, feature and horizon.
    """

    model: Model
    scans: pd.DataFrame
    values: pd.DataFrame
    z_scores: pd.DataFrame
    event_probabilities: pd.DataFrame
    forecasts: pd.DataFrame | None

    def __iter__(self) -> Iterator[tuple[str, str]]:
        forecasts_by_id = {}
        if self.forecasts is not None:
            forecasts_by_id = dict(list(self.forecasts.groupby("participant_id")))
        typical_course = TypicalCourse(self.model)
        for _, scans in self.scans.groupby("person", sort=False):
            participant_id = scans["participant_id"].iloc[0]
            staged = scans[scans["stage"].notna()]
            summary = None
            course = None
            if len(staged):
                summary = self._summarize_scan(staged.iloc[-1], forecasts_by_id.get(participant_id))
                course = typical_course.create_chart(staged, self.z_scores)
            html = render_template(
                "participant.html",
                self.model.atlas,
                participant_id=participant_id,
                model=self.model,
                measure=describe_measure(self.model),
                is_order_uncertain=event_table.is_order_uncertain(self.model.events),
                scan_table=_build_scan_table(scans),
                flags=scans[["visit", "flag"]].dropna().to_numpy().tolist(),
                summary=summary,
                course=course,
                feature_noun=get_feature_noun(self.model.atlas, self.model.events.index),
                person_flag_descriptions=FLAG_DESCRIPTIONS,
            )
            yield participant_id, html

    def _summarize_scan(self, scan: pd.Series, forecasts: pd.DataFrame | None) -> ScanSummary:
        atlas = self.model.atlas
        table = pd.DataFrame(
            {"value": self.values.loc[scan.name], "z_score": self.z_scores.loc[scan.name]}
        )
        table = table.sort_values("z_score", ascending=False)
        forecast_columns = {}
        passed_features = None
        if atlas.parent:
            table = table.groupby(atlas.parcels["region"]).mean()
            table = table.sort_values("z_score", ascending=False)
        else:
            events = self.model.subtypes.get(scan.get("subtype"), self.model.events)
            ranks = event_table.select_reached(events)["rank"].rename(index=str)
            table.insert(0, "model_rank", ranks)
            table["event_probability"] = self.event_probabilities.loc[scan.name]
            if self.model.stager.columns is None:
                passed_features = list(table.index[table["event_probability"] > 0.5])
            if forecasts is not None:
                forecast_columns = dict(_format_forecasts(forecasts))
        table = table.assign(**forecast_columns)
        return ScanSummary(
            scan=scan,
            histogram=self._compute_histogram(scan),
            brain_map=self._create_brain_map(table["z_score"]),
            feature_table=table.rename_axis("name"),
            has_forecast=bool(forecast_columns),
            passed_features=passed_features,
        )

    def _compute_histogram(self, scan: pd.Series) -> StageHistogram:
        fractions = self._stage_fractions
        last_stage = fractions.index[-1]
        bins = bin_stages(fractions.index.to_series(), last_stage)
        return StageHistogram(
            fractions=fractions.groupby(bins, observed=False).sum(),
            scan_bin=bins[scan["stage"]],
            interval_bins=set(bins.loc[scan["stage_low"] : scan["stage_high"]]),
            last_stage=last_stage,
            earlier_fraction=fractions[fractions.index < scan["stage"]].sum(),
        )

    def _create_brain_map(self, z_scores: pd.Series) -> brain.BrainMap:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize

        atlas = self.model.atlas
        z_scores = z_scores.dropna()
        rows = brain.locate_feature_rows(atlas.regions, z_scores.index)
        # A marker's z-score may be far larger, and would leave the regions no range of colours.
        region_rows = rows[rows.index.isin(atlas.regions.parcels.index)]
        max_z_score = max([1, *z_scores.iloc[region_rows if len(region_rows) else rows]])
        limit = Z_SCORE_LIMIT_STEP * np.ceil(max_z_score / Z_SCORE_LIMIT_STEP)
        scale = ScalarMappable(Normalize(0, limit), "YlOrRd")
        fills = brain.compute_hex_colors(scale, z_scores)
        styles = {}
        for name, row in rows.items():
            title = format_feature_title(atlas, z_scores.index[row])
            tooltip = f"{title}: z = {z_scores.iloc[row]:z.1f}"
            styles[name] = brain.RegionStyle(fills[row], tooltip)
        colorbar = brain.create_colorbar(scale, np.linspace(0, limit, 6))
        return brain.BrainMap(self._layout, styles, colorbar)

    @cached_property
    def _layout(self) -> brain.SvgLayout:
        atlas = self.model.atlas
        if atlas.parent:
            return brain.create_layout(atlas.parent, atlas.parent.cortex.index)
        names = brain.locate_feature_rows(atlas, self.z_scores.columns).index
        layout = brain.create_layout(atlas, names)
        return layout if names.isin(atlas.parcels.index).any() else replace(layout, views=[])

    @cached_property
    def _stage_fractions(self) -> pd.Series:
        """The fraction of the model's cohort at each stage."""
        last_stage = len(event_table.select_reached(self.model.events))
        return pd.Series(*self.model.stager.compute_stage_shares()).loc[:last_stage]


def _format_forecasts(forecasts: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Yield each horizon's heading, and "mean (low to high)" by feature name."""
    for years, rows in forecasts.dropna(subset="mean").groupby("years_ahead"):
        # Three significant digits of the upper limit
        decimals = (3 - np.ceil(np.log10(rows["high"].abs() + 1e-9))).clip(0, 4).astype(int)
        cells = {
            str(row.name): f"{row.mean:,.{n}f} ({row.low:,.{n}f} to {row.high:,.{n}f})"
            for row, n in zip(rows.itertuples(), decimals, strict=True)
        }
        unit = "year" if years == 1 else "years"
        yield f"In {years:g} {unit} (95% PI)", pd.Series(cells)


def _build_scan_table(scans: pd.DataFrame) -> pd.DataFrame:
    table = scans.filter(SCAN_COLUMNS).dropna(axis=1, how="all")
    table = table.rename(columns={"years": "years_since_first_event"})
    return table.set_axis(scans["visit"].rename("scan"))
