"""The data of the SVG charts that plot a participant's scans against the typical course."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fastebm_neuro.data.titles import format_feature_title
from fastebm_neuro.estimators.model import Model
from fastebm_neuro.models.progression.parameters import interpolate
from fastebm_neuro.models.progression.staging import Stager
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.reporting.measurement_text import get_feature_noun

N_FEATURE_PANELS = 3  # the first, middle and last events
N_YEAR_POINTS = 40
X_PIXELS = (30, 194)  # the plot area, in the viewBox of participant.html
Y_PIXELS = (104, 6)


@dataclass(frozen=True)
class CoursePanel:
    """One chart. Coordinates are in SVG pixels."""

    title: str
    curve: str  # the points of a polyline
    points: list[list[float]]  # by scan: y, x, and the bounds of the interval of x
    x_ticks: dict[str, float]  # position by label
    y_ticks: dict[str, float]


@dataclass(frozen=True)
class CourseChart:
    panels: list[CoursePanel]
    is_in_years: bool  # otherwise, the x axis is the stage


@dataclass(frozen=True)
class TypicalCourse:
    """A model's z-scores for a typical participant, in the units of `stager.standardize`."""

    model: Model

    def create_chart(self, scans: pd.DataFrame, z_scores: pd.DataFrame) -> CourseChart | None:
        """Plot one participant's staged `scans`, by years if they all have them, or else by stage.

        `z_scores` has shape (n_usable_scans, n_features). Returns None if the model has no order.
        """
        if not self.model.order:
            return None
        is_in_years = "years" in scans and bool(scans["years"].notna().all())
        if is_in_years:
            typical = self._by_years
        else:
            typical = self._by_stage.get(scans.iloc[-1].get("subtype"), self._by_stage[0])
        axis = "years" if is_in_years else "stage"
        x = scans[[axis, f"{axis}_low", f"{axis}_high"]].to_numpy(float)
        observed = z_scores.loc[scans.index, typical.columns]
        observed = observed.loc[:, observed.notna().all()]  # so that every mean has equal features
        if observed.empty:
            return None
        atlas = self.model.atlas
        title = f"Mean of {observed.shape[1]:,} {get_feature_noun(atlas, observed.columns)}"
        mean_curve = typical[observed.columns].mean(axis=1)
        panels = [_create_panel(title, mean_curve, x, observed.mean(axis=1))]
        if not atlas.parent:
            indices = get_evenly_spaced_indices(observed.shape[1], N_FEATURE_PANELS)
            panels += [
                _create_panel(format_feature_title(atlas, name), typical[name], x, observed[name])
                for name in observed.columns[indices]
            ]
        return CourseChart(panels, is_in_years)

    @cached_property
    def _by_years(self) -> pd.DataFrame:
        parameters = self.model.timeline_parameters
        assert parameters
        years = np.linspace(*parameters.spanned_years, N_YEAR_POINTS)
        z = parameters.course.compute_typical_values(years) * parameters.signs
        return self._standardize(z, years)

    @cached_property
    def _by_stage(self) -> dict[int, pd.DataFrame]:
        """By subtype label. The key 0 has the mean over subtypes."""
        stager = self.model.stager
        if isinstance(stager, Stager):
            parameters = stager.parameters
            rises = [
                interpolate(curves, np.sort(times[np.isfinite(times)])).T
                for curves, times in zip(parameters.curves, parameters.event_times, strict=True)
            ]
        else:
            rises = []
            for subtype in stager.subtypes:
                trajectory = subtype.curves.trajectory
                times = np.sort(subtype.event_times[np.isfinite(subtype.event_times)])
                rises.append(trajectory[times.round().clip(0, len(trajectory) - 1).astype(int)])
        columns = slice(None) if stager.columns is None else stager.columns
        courses = {}
        for label, rise in enumerate(rises, 1):
            z = np.full((len(rise) + 1, len(self.model.adjustment.features)), np.nan)
            z[:, columns] = (
                stager.normal_mean + np.pad(rise, [(1, 0), (0, 0)])
            ) * stager.directions
            courses[label] = self._standardize(z, stager.steps[: len(z)])
        return courses | {0: pd.concat(courses.values()).groupby(level=0).mean()}

    def _standardize(self, z: np.ndarray, x: np.ndarray) -> pd.DataFrame:
        """Label (len(x), n_features) `z`, and keep the abnormal features, in their order."""
        features = list(map(str, self.model.adjustment.features))
        table = pd.DataFrame(self.model.stager.standardize(z), x, features)
        abnormal_names = self.model.ranked.query("reached").index.map(str)
        return table[abnormal_names].dropna(axis=1)


def _create_panel(title: str, curve: pd.Series, x: np.ndarray, y: pd.Series) -> CoursePanel:
    """`x` has shape (n_scans, 3): the estimate and the bounds of its interval."""
    x_limits, x_ticks = _create_axis(np.r_[curve.index, x.ravel()], X_PIXELS)
    y_limits, y_ticks = _create_axis(np.r_[curve, y, 0], Y_PIXELS)
    curve_x = np.interp(curve.index, x_limits, X_PIXELS)
    curve_y = np.interp(curve, y_limits, Y_PIXELS)
    points = np.column_stack([np.interp(y, y_limits, Y_PIXELS), np.interp(x, x_limits, X_PIXELS)])
    polyline = " ".join(map("{:.1f},{:.1f}".format, curve_x, curve_y))
    return CoursePanel(title, polyline, points.round(1).tolist(), x_ticks, y_ticks)


def _create_axis(values: np.ndarray, pixels: Sequence[int]) -> tuple[np.ndarray, dict[str, float]]:
    """Return limits that contain `values`, and the pixel position of each tick by its label."""
    from matplotlib.ticker import MaxNLocator

    limits = np.array([values.min(), values.max()]) + np.array([-0.04, 0.04]) * np.ptp(values)
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True).tick_values(*limits))
    ticks = ticks[(limits[0] <= ticks) & (ticks <= limits[1])]
    positions = np.interp(ticks, limits, pixels).round(1)
    return limits, {f"{tick:z,g}": value for tick, value in zip(ticks, positions, strict=True)}
