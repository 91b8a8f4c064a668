"""Group-level tables that describe a fit: contrasts, trajectories and stage counts."""

import numpy as np
import pandas as pd
import scipy

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.models.missing_values import split_values_and_mask

MIN_BIN_SIZE = 10  # scans in a bin of a trajectory
MAX_BINS = 30
MAX_STAGE_BINS = 8  # besides stage 0


def compute_contrasts(
    z: np.ndarray, is_control: np.ndarray, term_count: int
) -> dict[str, np.ndarray]:
    """Compare patients with controls in (n_scans, n_features) `z` by Welch's t test.

    Returns each feature's `difference`, `p_value` and FDR `q_value`. The controls lose a degree of
    freedom for each of the `term_count` covariate terms that were fitted to them.
    """
    values, observed_mask = split_values_and_mask(z)
    groups = np.array([~is_control, is_control], z.dtype)
    counts = (groups @ observed_mask).astype(float).clip(2)
    means = groups @ values / counts
    sums_of_squares = (groups @ values**2).astype(float)
    degrees = (counts - [[1], [1 + term_count]]).clip(1)
    sds = np.sqrt(np.maximum(sums_of_squares - counts * means**2, 1e-12) / degrees)
    p_values = scipy.stats.ttest_ind_from_stats(
        means[0], sds[0], counts[0], means[1], sds[1], counts[1], equal_var=False
    ).pvalue
    return {
        "difference": means[0] - means[1],
        "p_value": p_values,
        "q_value": scipy.stats.false_discovery_control(p_values),
    }


def compute_trajectories(z: pd.DataFrame, scores: pd.Series, events: pd.DataFrame) -> pd.DataFrame:
    """Summarize `z` in quantile bins of `scores`, with a row for each feature of `events` and bin.

    The unaffected scans, whose score is 0, are one more bin at percentile 0.
    """
    order = np.argsort(scores.to_numpy(), kind="stable")
    values = z[events.index].to_numpy()[order]
    sorted_scores = scores.to_numpy()[order]
    zero_count = int(np.searchsorted(sorted_scores, 0, "right"))
    if min(zero_count, len(order) - zero_count) < MIN_GROUP_SIZE:
        zero_count = 0  # a suppressed bin's mean would follow from the others and the overall mean
    positive_count = max(len(order) - zero_count, 1)
    bin_count = np.clip(positive_count // MIN_BIN_SIZE, 1, MAX_BINS)
    bins = [np.arange(zero_count), *np.array_split(np.arange(zero_count, len(order)), bin_count)]

    bin_statistics = []
    for rows in filter(len, bins):
        bin_values = np.sort(values[rows], axis=0)  # NaN sorts last
        count = (~np.isnan(bin_values)).sum(0)
        statistics = {
            "percentile": max(100 * (rows.mean() + 0.5 - zero_count) / positive_count, 0),
            "score": sorted_scores[rows].mean(),
            "mean": np.nansum(bin_values, 0) / count.clip(1),
            "lower_quartile": _get_sorted_quantile(bin_values, count, 0.25),
            "upper_quartile": _get_sorted_quantile(bin_values, count, 0.75),
        }
        bin_statistics.append(np.broadcast_arrays(count, *statistics.values()))
    counts, *by_bin = np.stack(bin_statistics, axis=-1)  # each has shape (n_features, n_bins)

    event_rows = np.searchsorted(sorted_scores, events["position"])
    by_feature = {
        "name": events.index,
        "rank": events["rank"].to_numpy(),
        "change_point": 100 * (event_rows - zero_count) / positive_count,
    }
    is_published = counts >= MIN_GROUP_SIZE
    feature_indices = is_published.nonzero()[0]
    return pd.DataFrame(
        {name: column[feature_indices] for name, column in by_feature.items()}
        | {name: column[is_published] for name, column in zip(statistics, by_bin, strict=True)}
    )


def _get_sorted_quantile(sorted_values: np.ndarray, counts: np.ndarray, level: float) -> np.ndarray:
    """Return the nearest-rank quantile of each column, whose first `counts` rows are observed."""
    rows = np.round(level * (counts - 1)).astype(int)
    return np.take_along_axis(sorted_values, rows[None], 0)[0]


def aggregate_by_region(events: pd.DataFrame, atlas: Atlas) -> pd.DataFrame:
    """Summarize the ranks of vertices by region. Other features are returned unchanged.

    A region is reached if most of its vertices are.
    """
    if not atlas.parent:
        return events
    regions = atlas.parcels["region"]
    ranks = events["rank"].groupby(regions)
    table = ranks.agg(vertices="size", rank_median="median", rank_mean="mean", rank_sd="std")
    table = table.assign(lower_quartile=ranks.quantile(0.25), upper_quartile=ranks.quantile(0.75))
    table["reached"] = events["reached"].groupby(regions).mean() > 0.5
    rank = table["rank_median"].where(table["reached"]).rank(method="min").fillna(len(table))
    table.insert(0, "rank", rank.astype(int))
    return table.sort_values("rank", kind="stable").rename_axis("name")


def count_stages(stages: pd.Series, diagnoses: pd.Series, events: int) -> pd.DataFrame:
    """Count people by range of stages and diagnosis.

    Parameters
    ----------
    stages, diagnoses
        One value for each person, with the same index.
    events
        The number of events, which is the last stage.

    Returns
    -------
    DataFrame
        A row for each range, and a column for each diagnosis, by increasing mean stage.
    """
    bins = bin_stages(stages, events)
    names = stages.groupby(diagnoses).mean().sort_values().index
    counts = {name: bins[diagnoses == name].value_counts(sort=False) for name in names}
    return pd.DataFrame(counts).set_axis(pd.Index(bins.cat.categories, name="stages"))


def bin_stages(stages: pd.Series, last_stage: int) -> pd.Series:
    """Assign `stages` to categories: stage 0, and ranges of equal width up to `last_stage`."""
    edges = np.linspace(0, last_stage, min(last_stage, MAX_STAGE_BINS) + 1)
    ends = np.unique(edges.round()).astype(int)
    starts = np.r_[0, ends[:-1] + 1]
    labels = [
        str(start) if start == end else f"{start}\N{EN DASH}{end}"
        for start, end in zip(starts, ends, strict=True)
    ]
    return pd.cut(stages, np.r_[-1, ends], labels=labels)
