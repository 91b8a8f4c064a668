"""The endpoints of a trial, as functions of a scan and of its participant's scan at entry."""

import numpy as np
import pandas as pd

from fastebm_neuro.io.model_schema.schema import TimelineParameters
from fastebm_neuro.utils.parallel import limit_blas_threads

COMPOSITE = "stage_weighted_composite"
DISEASE_TIME = "single_scan_years"
META_TEMPORAL_SUVR = "meta_temporal_suvr"
# By column of the per-scan table: the `outcome` in the table of trials
OUTCOMES = {
    COMPOSITE: "rising regions",
    DISEASE_TIME: "disease time",
    META_TEMPORAL_SUVR: "temporal meta-region",
}


def compute_model_endpoints(
    parameters: TimelineParameters, z: np.ndarray, entry_rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the composite and the disease time of each scan.

    `z` (n_scans, n_features) is signed to increase with disease. `entry_rows` (n_scans,) gives the
    row of each scan's entry scan, whose disease time sets the composite's weights.
    """
    with limit_blas_threads():
        years = parameters.course.estimate_scan_years(z)
    weights = (parameters.course.compute_rates(years[entry_rows]) + 1e-12) * ~np.isnan(z)
    return {COMPOSITE: np.vecdot(np.nan_to_num(z), weights) / weights.sum(1), DISEASE_TIME: years}


def tabulate_endpoints(
    parameters: TimelineParameters, z: np.ndarray, person: np.ndarray, time: np.ndarray
) -> pd.DataFrame:
    """Tabulate the endpoints of stageable scans, from their (n_scans, n_features) z-scores."""
    signed_z = z.astype(float) * parameters.signs
    entry_rows = pd.Series(time).groupby(person).transform("idxmin").to_numpy(int)
    return pd.DataFrame(compute_model_endpoints(parameters, signed_z, entry_rows))
