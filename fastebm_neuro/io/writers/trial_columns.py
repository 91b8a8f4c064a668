"""The trial endpoints in the per-scan table."""

import pandas as pd

from fastebm_neuro.data.cohort import Cohort
from fastebm_neuro.estimators.staging_result import StagingResult
from fastebm_neuro.estimators.timeline import Timeline
from fastebm_neuro.estimators.trial_endpoints import COMPOSITE, DISEASE_TIME, tabulate_endpoints


def build_endpoint_columns(
    cohort: Cohort, staging: StagingResult, timeline: Timeline | None
) -> pd.DataFrame:
    """Compute the endpoints of each staged scan. Without a timeline, the table has no rows."""
    table = cohort.table.loc[staging.table.index[staging.table["stage"].notna()]]
    if not timeline or table.empty:
        return pd.DataFrame(columns=[COMPOSITE, DISEASE_TIME], dtype=float)
    table = table.sort_values(["time", "tracer", "session"])
    scans = cohort.scans.select_rows(cohort.table.index.get_indexer(table.index))
    order = pd.RangeIndex(len(table)).to_numpy()
    z = timeline.model.adjust_scans(scans)[0]
    endpoints = tabulate_endpoints(timeline.parameters, z, table["person"].to_numpy(), order)
    endpoints = endpoints.set_axis(table.index)
    # A scan without a time has no known entry scan, unless it is the participant's only one.
    has_entry = table["time"].notna() | ~table["person"].duplicated(keep=False)
    return endpoints.assign(**{COMPOSITE: endpoints[COMPOSITE].where(has_entry)})
