"""Refit a model from its raw values, with other rows, features or options."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.scans import Scans
from fastebm_neuro.estimators.fit import check_size, fit_all_scans
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.exceptions import InputError
from fastebm_neuro.models.options import FitOptions
from fastebm_neuro.utils.parallel import limit_blas_threads
from fastebm_neuro.validation.inputs import check_has_order

MAX_DRAWS = 100  # a refit needs only the order


@dataclass(frozen=True)
class Refitter:
    """The inputs of a fit, in a form that can be sent to a worker process.

    Rows are in the fit's sorted order, so results do not depend on the order of the input.
    """

    scans: Scans
    is_control: np.ndarray  # (n_scans,)
    options: FitOptions

    @classmethod
    def from_model(cls, model: FittedModel) -> "Refitter":
        """Take the scans, feature directions and options of `model`, without resamples."""
        check_has_order(model)
        data = model.preprocessed
        directions = data.to_feature_frame(data.feature_selection.directions)[0].to_numpy()
        features = data.scans.features.assign(direction=directions)
        scans = replace(data.scans.select_rows(data.row_indices), features=features)
        draws = min(model.options.draws, MAX_DRAWS)
        options = replace(model.options, draws=draws, resamples=0, n_jobs=1)
        return cls(scans, data.is_control, options)

    def replace_options(self, **options: Any) -> "Refitter":
        """Return a copy with these fields of `FitOptions` changed."""
        return replace(self, options=replace(self.options, **options))

    def replace_values(self, values: pd.DataFrame) -> "Refitter":
        """Return a copy with other features. The direction of a new feature is inferred."""
        features = self.scans.features[["direction"]].reindex(values.columns, fill_value=0)
        return replace(self, scans=replace(self.scans, values=values, features=features))

    def fit_model(self, rows: Any = slice(None)) -> FittedModel | None:
        """Fit to `rows`. Return None if they cannot be fitted, as with too few controls."""
        try:
            check_size(self.scans.values, self.options.method)
            with limit_blas_threads():
                return fit_all_scans(
                    self.scans.select_rows(rows), self.is_control[rows], self.options
                )
        except InputError:
            return None

    def fit_ranks(self, rows: Any = slice(None)) -> pd.Series | None:
        """Return the ranks by feature from `fit_model(rows)`, or None."""
        model = self.fit_model(rows)
        return None if model is None else model.events["rank"]
