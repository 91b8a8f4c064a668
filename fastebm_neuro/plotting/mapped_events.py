"""One column of an events table, expanded to the parcels of a brain map."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.estimators import event_table
from fastebm_neuro.plotting import brain
from fastebm_neuro.plotting.legend import Legend
from fastebm_neuro.plotting.rank_scale import choose_cutoffs, compute_color_ranks, create_rank_scale


@dataclass(frozen=True)
class MappedEvents:
    atlas: Atlas
    column: str
    feature_values: pd.Series  # of the reached features
    parcel_values: pd.Series  # the same, with composites expanded to their members
    color_values: pd.Series  # by parcel; equal for ranks that have the same median
    unreached_colors: dict[Any, str]  # of the other parcels and markers
    last_rank: int

    @classmethod
    def from_events(cls, events: pd.DataFrame, atlas: Atlas, column: str) -> "MappedEvents":
        atlas.check_mappable(events.index)
        reached_events = event_table.select_reached(events)
        feature_values = reached_events[column]
        parcel_values = atlas.expand_composites(feature_values)
        all_names = atlas.expand_composites(events["rank"]).index
        unreached_names = all_names.difference(parcel_values.index, sort=False)
        return cls(
            atlas=atlas,
            column=column,
            feature_values=feature_values,
            parcel_values=parcel_values,
            color_values=atlas.expand_composites(compute_color_ranks(reached_events, column)),
            unreached_colors=dict.fromkeys(unreached_names, brain.NOT_REACHED_COLOR),
            last_rank=event_table.get_last_rank(events),
        )

    @property
    def swatches(self) -> dict[str, str]:
        """The legend entry for unreached features, if there are any."""
        if not self.unreached_colors:
            return {}
        return {event_table.NOT_REACHED_LABEL: brain.NOT_REACHED_COLOR}

    def create_rank_legend(self, colormap: str, swatches: dict[str, str]) -> Legend:
        quantity = "Event rank" if self.column == "rank" else "Median event rank, as published"
        return Legend(
            swatches=swatches | self.swatches,
            scale=create_rank_scale(self.last_rank, colormap),
            label=f"{quantity} (square-root scale)",
            ticks=sorted({1, *choose_cutoffs((), self.last_rank)}),
        )

    def compute_colors(self, legend: Legend) -> brain.Colors:
        """Return the colour of every parcel and marker, on the scale of `legend`."""
        return legend.compute_colors(self.color_values) | self.unreached_colors

    def apply_cutoff(self, colors: brain.Colors, cutoff: int) -> brain.Colors:
        """Return `colors` with the events after `cutoff`, and the unreached ones, in grey."""
        later_names = self.parcel_values.index[self.parcel_values > cutoff]
        return {**colors, **dict.fromkeys(later_names, brain.LATER_COLOR), **self.unreached_colors}

    def format_extent(self, cutoff: int) -> str:
        """Describe how much lies at or below `cutoff`, such as "8 regions"."""
        count = int((self.feature_values <= cutoff).sum())
        if self.atlas.parent:
            vertex_count = len(self.parcel_values) + len(self.unreached_colors)
            return f"{count / vertex_count:.0%} of cortex"
        if self.column == "rank" and count > cutoff:
            return f"{count:,}, with ties"
        are_all_parcels = self.feature_values.index.isin(self.atlas.parcels.index).all()
        noun = "region" if are_all_parcels else "event"
        return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
