"""Array handling of missing values."""

import numpy as np


def split_values_and_mask(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` with NaN replaced by 0, and a mask that is 1 where a value is observed.

    `values` has shape (n_scans, n_features), and the mask has its dtype. If nothing is missing,
    `values` is not copied and the mask has shape (n_scans, 1), which broadcasts.
    """
    if not np.isnan(np.vdot(values, values)):
        return values, np.ones((len(values), 1), values.dtype)
    return np.nan_to_num(values), (~np.isnan(values)).astype(values.dtype)
