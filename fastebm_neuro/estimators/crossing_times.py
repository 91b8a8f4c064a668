"""The times at which the typical trajectories cross a user's thresholds."""

from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.exceptions import UsageError
from fastebm_neuro.io.model_schema.schema import ModelContent

UNITS = ("z", "raw")
MAX_THRESHOLDS = 100


def get_modelled_features(model: ModelContent) -> pd.Index:
    """Return the features of the stager, in the order of its arrays."""
    features = pd.Index(model.adjustment.features, tupleize_cols=False)
    return features if model.stager.columns is None else features[model.stager.columns]


def tabulate_crossing_times(model: ModelContent, thresholds: Any, unit: str) -> pd.DataFrame:
    """Implement `Model.compute_crossing_times`."""
    if unit not in UNITS:
        raise UsageError(f"unit takes {' or '.join(map(repr, UNITS))}, not {unit!r}.")
    levels = pd.to_numeric(np.ravel(np.array(thresholds, object)), errors="coerce")
    if not (0 < len(levels) <= MAX_THRESHOLDS and np.isfinite(levels).all()):
        raise UsageError(
            f"thresholds takes 1 to {MAX_THRESHOLDS} finite numbers, not {thresholds!r:.80}."
        )
    stager = model.stager
    if unit == "z":
        z = (stager.normal_mean + levels[:, None] * stager.normal_sd) * stager.directions
    else:
        z = (levels[:, None] - model.adjustment.coefficients[0]) / model.adjustment.scale
        z = z if stager.columns is None else z[:, stager.columns]
    times = stager.compute_crossing_times(z).transpose(2, 3, 1, 0)
    index = pd.MultiIndex.from_product(
        [range(1, len(times) + 1), get_modelled_features(model), levels],
        names=["subtype", "feature", "threshold"],
    )
    table = pd.DataFrame(times.reshape(-1, 3), index, ["time", "time_low", "time_high"])
    return table.reset_index().sort_values(["subtype", "time"], ignore_index=True)
