"""Fit one event order in memory. The command calls the same function."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.data.scans import MAX_SCANS, Scans
from fastebm_neuro.estimators.arguments import (
    INHERIT,
    build_fit_scans,
    get_settings,
    resolve_fit_settings,
)
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import (
    InputError,
    UsageError,
    format_suggestion,
    format_truncated_list,
)
from fastebm_neuro.models.faint_events import allow_faint_events
from fastebm_neuro.models.feature_selection import FeatureSelection
from fastebm_neuro.models.methods import MAX_SUBTYPE_FEATURES, METHODS
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.models.ordering_result import OrderingResult
from fastebm_neuro.preprocessing.covariates import count_unseen_levels
from fastebm_neuro.preprocessing.outliers import find_out_of_range_scans
from fastebm_neuro.preprocessing.pipeline import PreprocessedData, preprocess_scans
from fastebm_neuro.preprocessing.pooling import pool_cohort, pool_scans
from fastebm_neuro.utils.text import format_count

log = logging.getLogger(__name__)

MAX_FITS = 4  # while excluding the scans that fit no stage
MAX_ELEMENTS = 100_000_000  # n_scans * n_features


def fit(
    values: Any,
    is_control: Any = None,
    covariates: Any = None,
    *,
    tracer: Any = None,
    cohort: Any = None,
    atlas: Atlas | None = None,
    method: str = INHERIT,
    direction: int | Mapping[Any, int] | None = None,
    covariate_for: Mapping[Any, Sequence[Any]] | None = None,
    as_published: bool = INHERIT,
    neighbors: int = INHERIT,
    template: str = INHERIT,
    merge_correlated: bool = INHERIT,
    correlation: float = INHERIT,
    draws: int = INHERIT,
    tolerance: float | None = INHERIT,
    resamples: int = INHERIT,
    check_every_scan: bool = False,
    seed: int = INHERIT,
    n_jobs: int | None = INHERIT,
) -> FittedModel:
    """Order the features by when they become abnormal.

    Parameters
    ----------
    values
        A `Cohort` from `select_cohort`, which brings its own controls, covariates, tracer,
        directions and settings; or `Scans`, which bring all but the controls. Or a frame or array
        of shape (n_scans, n_features), in which NaN is missing.
    is_control
        True for each scan in the reference group.
    covariates
        Numeric or categorical columns, regressed out as fitted on the controls. Beside a `Cohort`
        or `Scans`, they are added to its own.
    tracer, cohort
        A name, or a label for each scan. Several are pooled, and the model refuses to stage any
        other tracer. A label that contradicts a `Cohort` or `Scans` is refused.
    atlas
        From `read_atlas`, for regions other than Desikan-Killiany's.
    direction
        1 where disease raises the values and -1 where it lowers them, for all features or by
        name. A feature that does not move that way is not `reached`. By default, the side of the
        controls on which the patients lie.
    covariate_for
        For a covariate that applies only to some features, their names.
    check_every_scan
        Scans that fit no stage are excluded. Staging takes longer than ordering, so they are looked
        for only if a value is far out of range, or if this is True, as in the command.
    method, as_published, neighbors, template, merge_correlated, correlation, draws, tolerance, \
    resamples, seed, n_jobs
        The command's options of those names. One that is omitted has the value in the settings of
        `values`, or else the command's default. One that `method` does not read is refused.

    Returns
    -------
    FittedModel
        With the order in `events`, and the stages in `scans`.

    Examples
    --------
    >>> cohort = fe.simulate.tau_cohort()
    >>> fe.fit(cohort.values, cohort.is_control, cohort.covariates).ranked.head()
    """
    keywords = {
        "method": method,
        "as_published": as_published,
        "neighbors": neighbors,
        "template": template,
        "merge_correlated": merge_correlated,
        "correlation": correlation,
        "draws": draws,
        "tolerance": tolerance,
        "resamples": resamples,
        "seed": seed,
        "n_jobs": n_jobs,
    }
    settings = resolve_fit_settings(get_settings(values), keywords)
    if METHODS[settings.method].finds_subtypes:
        raise UsageError(f"{settings.method} finds subtypes. Call fit_subtypes.")
    if settings.subtypes:
        raise UsageError(
            f"The settings of values have subtypes={settings.subtypes}, and fit returns one order. "
            "Call fit_subtypes, or pass select_cohort settings without subtypes."
        )
    return fit_order(
        values,
        is_control,
        covariates,
        settings.fit_options,
        tracer=tracer,
        cohort=cohort,
        atlas=atlas,
        direction=direction,
        covariate_for=covariate_for,
        check_every_scan=check_every_scan,
    )


def fit_order(
    values: Any,
    is_control: Any,
    covariates: Any,
    options: FitOptions,
    *,
    tracer: Any = None,
    cohort: Any = None,
    atlas: Atlas | None = None,
    direction: int | Mapping[Any, int] | None = None,
    covariate_for: Mapping[Any, Sequence[Any]] | None = None,
    check_every_scan: bool = False,
) -> FittedModel:
    """Implement `fit` for resolved `options`. The settings that `values` carries are not read."""
    check_size(values, options.method)
    if isinstance(values, Cohort):
        checks.check_no_controls(is_control)
        values = pool_cohort(values)
        is_control = values.is_control
        values = values.fitted
    scans = build_fit_scans(values, covariates, tracer, cohort)
    is_control = checks.to_control_mask(is_control, values)
    if check_every_scan and options.as_published:
        log.warning("check_every_scan has no effect: as_published keeps every scan.")
    scans = replace(scans, atlas=atlas or scans.atlas)
    scans = apply_directions(scans, direction)
    scans = _apply_covariate_scopes(scans, covariate_for or {})
    scans = pool_scans(scans, is_control, np.arange(len(is_control)))
    if options.as_published:
        model = fit_all_scans(scans, is_control, options)
    else:
        model = _fit_without_misfits(scans, is_control, options, check_every_scan)
    unseen_counts = count_unseen_levels(model.adjustment.covariates, scans.covariates, is_control)
    for name, count in unseen_counts.items():
        log.warning(
            "The average effect is used for %s with a %s that no control has.",
            format_count(count, "patient"),
            name,
        )
    if model.diagnostics.get("neighbors", 0) > options.neighbors:
        log.info(
            "Some scans lie far closer to each other than to the rest, so the kernel was widened "
            "to %d neighbours.",
            model.diagnostics["neighbors"],
        )
    return model


def fit_all_scans(scans: Scans, is_control: np.ndarray, options: FitOptions) -> FittedModel:
    """Fit without excluding outliers."""
    return _fit_preprocessed(preprocess_scans(scans, is_control, scans.has_transform), options)


def _fit_without_misfits(
    scans: Scans, is_control: np.ndarray, options: FitOptions, check_every_scan: bool
) -> FittedModel:
    """Refit until the fitted scans are exactly those that fit a stage.

    Scans with a value far out of range are excluded first, since they distort the adjustment.
    """
    is_included = scans.has_transform
    data = preprocess_scans(scans, is_control, is_included)
    is_suspect = data.to_scan_frame(find_out_of_range_scans(data.feature_selection.z))[0]
    is_inlier = is_suspect.eq(False).to_numpy()
    if (is_inlier == is_included).all() and not check_every_scan:
        return _fit_preprocessed(data, options)
    for _ in range(MAX_FITS):
        if (is_inlier != is_included).any():
            is_included = is_inlier
            try:
                data = preprocess_scans(scans, is_control, is_included)
            except InputError as error:
                rows = format_truncated_list(scans.values.index[~is_included])
                raise InputError(
                    f"Without the scans that fit no stage (rows {rows}): {error}"
                ) from None
        model = _fit_preprocessed(data, options)
        is_inlier = model.scans["flag"].isna().to_numpy()
        if (is_inlier == is_included).all():
            break
    return model


def _fit_preprocessed(data: PreprocessedData, options: FitOptions) -> FittedModel:
    return FittedModel(data, order_events(data.feature_selection, options), options)


def order_events(selection: FeatureSelection, options: FitOptions) -> OrderingResult:
    """Run `options.method` on the selected features, or on all of them if `as_published`."""
    is_ordered = selection.is_selected | options.as_published
    if not is_ordered.any():
        empty = OrderingResult.create_empty(len(selection.z), bool(options.resamples))
        return empty.expand_features(is_ordered)
    result = METHODS[options.method].order_events(selection, options).expand_features(is_ordered)
    return result if options.as_published else allow_faint_events(result, selection, options.seed)


def check_size(values: Any, method: str, *, subtypes: bool = False) -> None:
    """Refuse `values` with under two features, or beyond the size limits of `method`."""
    shape = np.shape(values.values if isinstance(values, Cohort | Scans) else values)
    if len(shape) != 2:
        return  # checks.to_frame refuses it
    scan_count, feature_count = shape
    if feature_count < 2:
        raise InputError(
            f"An event order needs at least 2 features, and there "
            f"{'is' if feature_count else 'are'} {feature_count}. Add markers or regions."
        )
    max_features = min(METHODS[method].max_features, MAX_SUBTYPE_FEATURES if subtypes else np.inf)
    if (
        scan_count > MAX_SCANS
        or feature_count > max_features
        or scan_count * feature_count > MAX_ELEMENTS
    ):
        variant = f"{method} with subtypes" if subtypes else method
        raise InputError(
            f"Cannot fit {scan_count:,} scans by {feature_count:,} features: for {variant}, memory "
            f"and time set the limits of {MAX_SCANS:,} scans, {max_features:,} features and "
            f"{MAX_ELEMENTS:,} values. Fit a subset of the data."
        )


def apply_directions(scans: Scans, direction: int | Mapping[Any, int] | None) -> Scans:
    """Override the directions in `scans.features` with `fit`'s argument `direction`."""
    if direction is None:
        return scans
    stated = scans.features["direction"]
    if not isinstance(direction, Mapping | pd.Series):
        direction = dict.fromkeys(stated.index, direction)
    _check_names("direction", direction.keys(), stated.index)
    for _, sign in direction.items():  # a Series has no method values()
        if sign not in (1, -1):
            raise UsageError(f"direction takes 1 or -1, not {sign!r}.")
    signs = [float(direction.get(name, sign)) for name, sign in stated.items()]
    return replace(scans, features=scans.features.assign(direction=signs))


def _apply_covariate_scopes(scans: Scans, covariate_for: Mapping[Any, Any]) -> Scans:
    """Add `fit`'s argument `covariate_for` to that of `scans`."""
    _check_names("covariate_for", covariate_for, scans.covariates.columns)
    scopes = {}
    for covariate, features in covariate_for.items():
        scopes[str(covariate)] = np.atleast_1d(np.array(features, object)).tolist()
        _check_names("covariate_for", scopes[str(covariate)], scans.features.index)
    return replace(scans, covariate_for=scans.covariate_for | scopes)


def _check_names(parameter: str, names: Iterable[Any], valid_names: pd.Index) -> None:
    unknown_names = [name for name in names if name not in valid_names]
    if unknown_names:
        suggestion = format_suggestion(str(unknown_names[0]), valid_names)
        raise UsageError(f"{parameter} names {unknown_names[0]}, which is absent{suggestion}.")
