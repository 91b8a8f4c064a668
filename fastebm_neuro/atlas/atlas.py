"""An atlas: named parcels, and their locations on the fsaverage5 surface or in the subcortex."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.atlas.outlines import Outline
from fastebm_neuro.exceptions import InputError

HEMISPHERES = {"L": "left", "R": "right"}
N_VERTICES = 10_242  # per hemisphere of fsaverage5
SUBCORTICAL = "subcortical"  # both the name of a view and a value of the `lobe` column
BILATERAL = "bilateral"
# The (hemisphere, view) pairs of a map, from left to right. The medial views face each other.
PANEL_ORDER = (
    ("L", "lateral"),
    ("L", "medial"),
    ("R", "medial"),
    ("R", "lateral"),
    *((hemisphere, view) for view in ("ventral", "dorsal", SUBCORTICAL) for hemisphere in "LR"),
)


@dataclass(frozen=True, eq=False)
class View:
    """A 2D projection of one hemisphere, in mm from its lower left corner.

    Attributes
    ----------
    outlines
        By parcel name. The medial wall's name is "".
    shading
        Opacity of the black overlay, uint8, shape (n_rows, n_columns), bottom row first.
    nearest_vertices
        Vertex index at each pixel of `shading`; -1 outside the cortex.
    caption_positions
        The (x, y) of each subcortical structure's abbreviation, by parcel name.
    """

    width: float
    height: float
    outlines: dict[str, Outline]
    shading: np.ndarray
    hemisphere: str
    nearest_vertices: np.ndarray
    caption_positions: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Atlas:
    """A set of parcels, which are either regions or single vertices.

    Attributes
    ----------
    parcel_type
        "regions" or "vertices".
    name, label
        The display name, and an alphanumeric form for file names.
    parcels
        Indexed by name. It has at least the columns `title` (the display name), `hemisphere`,
        `is_cortical` and `bilateral_name` (the name of the average of both hemispheres).
    table_columns
        The columns of `parcels` that output tables include.
    get_vertex_labels
        Takes "L" or "R". Returns each vertex's parcel name, shape (N_VERTICES,), with "" on the
        medial wall.
    load_view
        Takes a hemisphere and a view name, such as ("L", "lateral").
    composites
        By kind of composite, a Series from each member's name to its composite's name. The
        composites are rows of `parcels` too.
    parent
        For a vertex atlas, the atlas of the regions in the `region` column of `parcels`.
    is_builtin
        False for a user's atlas, which model.json must store.
    """

    parcel_type: str
    name: str
    label: str
    parcels: pd.DataFrame
    table_columns: tuple[str, ...]
    get_vertex_labels: Callable[[str], np.ndarray]
    load_view: Callable[[str, str], View]
    composites: dict[str, pd.Series] = field(default_factory=dict)
    parent: "Atlas | None" = None
    is_builtin: bool = True

    def __deepcopy__(self, _: object) -> "Atlas":
        """Return `self`: pandas deep-copies `attrs`, which can hold an atlas, in each operation."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Omit cached properties, which one thread may add while another sends this to a worker."""
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def __repr__(self) -> str:
        return f"<{self.name} atlas of {len(self.cortex):,} cortical {self.parcel_type}>"

    @property
    def regions(self) -> "Atlas":
        """The region-level atlas: `parent` for a vertex atlas, otherwise this one."""
        return self.parent or self

    @cached_property
    def base_parcels(self) -> pd.DataFrame:
        """The rows of `parcels` that are not composites. Each lies in one hemisphere."""
        composite_names = {name for membership in self.composites.values() for name in membership}
        return self.parcels[~self.parcels.index.isin(composite_names)]

    @cached_property
    def cortex(self) -> pd.DataFrame:
        """The cortical rows of `base_parcels`."""
        return self.base_parcels[self.base_parcels["is_cortical"]]

    @cached_property
    def subcortex(self) -> pd.DataFrame:
        """The subcortical rows of `base_parcels`."""
        return self.base_parcels[~self.base_parcels["is_cortical"]]

    @cached_property
    def _titles(self) -> dict[Any, str]:
        parent_titles = self.parent._titles if self.parent else {}
        return parent_titles | self.parcels["title"].to_dict()

    def get_title(self, name: object) -> str:
        """Return a parcel's display name, such as "Left inferior temporal", or else `str(name)`."""
        return self._titles.get(name, str(name))

    def get_attribute(self, names: Iterable[Any], column: str) -> pd.Series:
        """Return `column` of `parcels` for `names`; NaN for an unknown name or column."""
        return self.parcels.reindex(index=names, columns=[column])[column]

    def expand_composites(self, values: pd.Series) -> pd.Series:
        """Convert `values` by feature to values by base parcel, without NaN.

        Each member takes its composite's value. Features that are not parcels come last.
        """
        values = values.astype(float)
        expanded = values.reindex(self.base_parcels.index)
        for membership in self.composites.values():
            expanded = expanded.fillna(values.reindex(membership).set_axis(membership.index))
        marker_values = values[~values.index.isin(self.parcels.index)]
        return pd.concat([expanded, marker_values]).dropna()

    def expand_to_cortex(self, values: pd.Series) -> pd.Series:
        """Return the cortical entries of `expand_composites(values)`."""
        expanded = self.expand_composites(values)
        return expanded[expanded.index.isin(self.cortex.index)]

    def check_mappable(self, names: pd.Index, *, cortex: bool = False) -> None:
        """Raise InputError unless `names` has a parcel, which must be cortical if `cortex`."""
        accepted = [True] if cortex else [True, False]
        if not self.get_attribute(names, "is_cortical").isin(accepted).any():
            kind = "cortical region" if cortex else "region"
            raise InputError(
                f"No feature is a {kind} of the {self.name} atlas. Use names such as "
                f"{self.cortex.index[0]}, or pass the atlas that defines the features' names."
            )

    def project_to_vertices(self, values: pd.Series, hemisphere: str) -> np.ndarray:
        """Convert `values` by feature to shape (N_VERTICES,), with NaN where there is none."""
        return self.expand_to_cortex(values).reindex(self.get_vertex_labels(hemisphere)).to_numpy()

    def list_panels(self, views: Sequence[str], names: Iterable[Any]) -> list[tuple[str, str]]:
        """Return the (hemisphere, view) pairs of `views`, in drawing order.

        The subcortical view is added if `names` has a subcortical base parcel.
        """
        if self.subcortex.index.isin(list(names)).any():
            views = [*views, SUBCORTICAL]
        return [(hemisphere, view) for hemisphere, view in PANEL_ORDER if view in views]
