"""The tables of the marker clocks, and of the lags between two measures of the same regions."""

from dataclasses import dataclass

import pandas as pd

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.scans import MIN_GROUP_SIZE
from fastebm_neuro.estimators.fit_timeline import FittedTimeline
from fastebm_neuro.estimators.marker_clock import Clock, MarkerClock
from fastebm_neuro.io.writers.data_dictionary import CLOCK_COLUMN_DESCRIPTIONS
from fastebm_neuro.io.writers.tables import OutputTable, Tables

MAX_LABEL_LENGTH = 40
ATROPHY_MEASURES = ("thickness", "volume")  # in order of preference


@dataclass(frozen=True)
class CohortClock:
    clock: MarkerClock
    scan_years: pd.DataFrame  # by usable scan, as from `MarkerClock.compute_years`
    participant_ids: pd.Index  # of those whose visits are on the time scale of their scans
    offset: pd.Series | None = None  # from `MarkerClock.compute_offset`


def add_clock_tables(tables: Tables, clocks: list[CohortClock]) -> Tables:
    """Return `tables` with those of `clocks`, and with their columns in the table of scans."""
    if not clocks:
        return tables
    tables = dict(tables)
    summaries = []
    labels = _get_file_labels([item.clock for item in clocks])
    scans = tables["scans"]
    columns, descriptions = build_clock_columns({item.clock: item.scan_years for item in clocks})
    tables["scans"] = scans._replace(
        data=scans.data.join(columns), columns=(scans.columns or {}) | descriptions
    )
    for label, item in zip(labels, clocks, strict=True):
        clock = item.clock
        people = clock.people[clock.people.index.isin(item.participant_ids)]
        tables[f"clocks/{label}_people"] = OutputTable(
            people.rename_axis("participant_id").reset_index(),
            f"When {clock.name} crossed {clock.threshold:g}, in each participant with a scan.",
            CLOCK_COLUMN_DESCRIPTIONS,
        )
        tables[f"clocks/{label}_curve"] = OutputTable(
            clock.compute_curve().reset_index(),
            f"Typical trajectory of {clock.name}, by years since it crossed {clock.threshold:g}.",
            CLOCK_COLUMN_DESCRIPTIONS,
        )
        summaries.append(_summarize_clock(item, label, people))
    tables["clocks"] = OutputTable(
        pd.DataFrame(summaries), "Summary of each marker's clock.", CLOCK_COLUMN_DESCRIPTIONS
    )
    return tables


def build_clock_columns(
    clock_years: dict[Clock, pd.DataFrame],
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Name each clock's years by scan as columns of the table of scans, and describe them."""
    labels = _get_file_labels(list(clock_years))
    columns = {}
    descriptions = {}
    for label, (clock, years) in zip(labels, clock_years.items(), strict=True):
        for name in years:
            columns[f"{label}_{name}"] = years[name]
            descriptions[f"{label}_{name}"] = (
                f"{clock.name} at {clock.threshold:g}: {CLOCK_COLUMN_DESCRIPTIONS[name]}"
            )
    return pd.DataFrame(columns), descriptions


def _get_file_labels(clocks: list[Clock]) -> list[str]:
    labels = [normalize_label(clock.name)[:MAX_LABEL_LENGTH] for clock in clocks]
    return [
        label if label and labels.count(label) == 1 else f"{label}_{number}"
        for number, label in enumerate(labels, 1)
    ]


def _summarize_clock(item: CohortClock, label: str, people: pd.DataFrame) -> dict[str, object]:
    ages = people["age"].dropna()
    clock = item.clock
    offset = pd.Series(item.offset, ["years", "years_low", "years_high"], float)
    return {
        "name": clock.name,
        "label": label,
        "threshold": clock.threshold,
        "people": len(clock.people),
        "visits": len(clock.visits),
        "followed": clock.parameters.follow_up_count,
        "crossed": len(ages),
        "median_age": ages.median() if len(ages) >= MIN_GROUP_SIZE else float("nan"),
        **offset.add_prefix("first_event_").to_dict(),
    }


def build_lag_tables(features: pd.DataFrame, timeline: FittedTimeline | None) -> Tables:
    """Tabulate the lags from SUVR to atrophy, if `features` (see `Scans`) has both of a region."""
    if not timeline:
        return {}
    features = features[features.index.isin(timeline.events.index)].dropna(subset="region")
    atrophy = {
        region: name
        for measure in reversed(ATROPHY_MEASURES)
        for name, region in features["region"][features["measure"] == measure].items()
    }
    tau_regions = features["region"][features["measure"] == "suvr"].drop_duplicates()
    pairs = {name: atrophy[region] for name, region in tau_regions.items() if region in atrophy}
    if not pairs:
        return {}
    lags = timeline.compute_lags(pairs).sort_values("lag").reset_index()
    return {"timeline/lags": OutputTable(lags, "Years from tau to atrophy in each region.")}
