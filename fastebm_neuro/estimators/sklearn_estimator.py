"""`fit` as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.estimators.fit import fit
from fastebm_neuro.exceptions import InputError, format_truncated_list
from fastebm_neuro.models.options import FitOptions

OUTPUT_FEATURES = ("stage_mean", "affected_probability")


class EventBasedModel(TransformerMixin, BaseEstimator):
    """An event-based model that works with `clone`, pipelines and cross-validation.

    Parameters
    ----------
    covariates
        The columns of X to regress out. The others are the features.
    method, as_published, direction, neighbors, draws, resamples, seed, n_jobs
        As for `fit`.

    Attributes
    ----------
    model_
        The `FittedModel`, with the order in its `events`.

    Examples
    --------
    >>> cohort = fe.simulate.tau_cohort()
    >>> fe.EventBasedModel().fit(cohort.values, ~cohort.is_control).predict(cohort.values)
    """

    def __init__(
        self,
        method: str = FitOptions.method,
        *,
        covariates: Sequence[Any] = (),
        as_published: bool = FitOptions.as_published,
        direction: Any = None,
        neighbors: int = FitOptions.neighbors,
        draws: int = FitOptions.draws,
        resamples: int = FitOptions.resamples,
        seed: int = FitOptions.seed,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.covariates = covariates
        self.as_published = as_published
        self.direction = direction
        self.neighbors = neighbors
        self.draws = draws
        self.resamples = resamples
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> "EventBasedModel":
        """Fit the order. `y` is True or 1 for patients, and False or 0 for controls."""
        if y is None or not np.isin(np.asarray(y, object), (0, 1)).all():
            raise InputError("y takes True for each patient, and False for each control.")
        validate_data(self, X, y, skip_check_array=True)
        table = checks.to_frame(X, "X")
        values, covariates = self._split_covariates(table)
        options = self.get_params()
        del options["covariates"]
        self.model_ = fit(values, ~np.asarray(y, bool), covariates, **options)
        self._column_labels = table.columns
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each scan's stage; NaN for one that fits none."""
        return self._stage_scans(X)["stage"].to_numpy()

    def transform(self, X: Any) -> np.ndarray:
        """Return each scan's mean stage and probability of being affected, shape (n_scans, 2)."""
        return self._stage_scans(X)[list(OUTPUT_FEATURES)].to_numpy()

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood of X in its units, up to a constant. Higher is better."""
        check_is_fitted(self)
        model = self.model_
        values, covariates = self._split_covariates(self._check_columns(X))
        z = model.adjust_scans(model.prepare_scans(values, covariates, tracer=None))[0]
        log_scale = ~np.isnan(z) @ np.log(model.adjustment.scale)
        return float(np.mean(model.stager.stage(z).log_evidence - log_scale))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(OUTPUT_FEATURES, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    def _stage_scans(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return self.model_.stage(*self._split_covariates(self._check_columns(X)))

    def _check_columns(self, X: Any) -> pd.DataFrame:
        """Return X under the fitted labels. A frame is matched by label, an array by position."""
        table = checks.to_frame(X, "X")
        expected = self._column_labels
        if not isinstance(X, pd.DataFrame):
            if table.shape[1] != len(expected):
                raise InputError(
                    f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                    f"{len(expected)} features as input. Pass the columns that fit received."
                )
            return table.set_axis(expected, axis=1)
        missing = expected.difference(table.columns, sort=False)
        unexpected = table.columns.difference(expected, sort=False)
        if len(missing) or len(unexpected):
            raise InputError(
                f"X must have the {len(expected)} columns that fit received (missing: "
                f"{format_truncated_list(missing) or 'none'}; unexpected: "
                f"{format_truncated_list(unexpected) or 'none'}). Use NaN for a feature that was "
                "not measured."
            )
        return table

    def _split_covariates(self, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Return the features and the covariates of `table`."""
        names = list(np.atleast_1d(np.array(self.covariates, object)))
        if not names:
            return table, None
        absent = [name for name in names if name not in table]
        if absent:
            raise InputError(f"covariates names {format_truncated_list(absent)}, which X lacks.")
        return table.drop(columns=names), table[names]
