"""Describe the regions, markers and covariates to read, from settings or from a fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd

from fastebm_neuro.atlas import desikan
from fastebm_neuro.atlas.atlas import BILATERAL, Atlas
from fastebm_neuro.atlas.tau_regions import get_meta_temporal_volumes
from fastebm_neuro.config.settings import REGION_SETS, Settings
from fastebm_neuro.data.labels import is_category_name, normalize_label
from fastebm_neuro.exceptions import UsageError, format_option, format_truncated_list
from fastebm_neuro.io.atlas_files import read_atlas
from fastebm_neuro.io.region_list import read_region_list
from fastebm_neuro.preprocessing.adjustment import Adjustment

MMSE_HEADERS = ("MMSE", "MMSCORE", "NACCMMSE")
SCORE_HEADERS = {
    "mmse": MMSE_HEADERS,
    "cdr_sum_of_boxes": ("CDRSB", "CDRSUM"),
    "cdr_global": ("CDGLOBAL", "CDRGLOB", "CDR"),
}
DEFAULT_SCORE_HEADERS = tuple(header for headers in SCORE_HEADERS.values() for header in headers)


class ModelDescription(Protocol):
    """The attributes of a fitted `Model` that determine what is read for it."""

    @property
    def events(self) -> pd.DataFrame: ...

    @property
    def atlas(self) -> Atlas: ...

    @property
    def data(self) -> Mapping[str, Any]: ...

    @property
    def adjustment(self) -> Adjustment: ...

    @property
    def tracers(self) -> list[str]: ...

    @property
    def clocks(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class FeatureRequest:
    """What a reader must provide.

    Attributes
    ----------
    regions
        The regions to read, in the order of `atlas`.
    composite_kind
        The key in `atlas.composites` by which the regions are averaged; "" for none.
    markers
        Names or wildcard patterns of other feature columns.
    covariates
        By name: float for numbers, str for categories, or None to infer the type from the cells.
    allow_missing
        Whether an absent feature is omitted, instead of raising an error.
    sensitivity_regions
        Regions that are not features, and that validation adds to them.
    needs_meta_temporal
        Whether to compute the meta-temporal SUVR.
    is_from_model
        Whether a fitted model determines the request. Only then are the next four set.
    preferred_tracer
        The tracer to read if the input has several and the settings name none.
    model_tracers
        All tracers that the model can stage.
    marker_measures
        By marker, its regional measure. If None, the headers determine it.
    clock_markers
        The markers of the model's clocks, which are read if present.
    """

    atlas: Atlas
    regions: list[str]
    composite_kind: str
    markers: tuple[str, ...]
    covariates: dict[str, type | None]
    allow_missing: bool = False
    sensitivity_regions: tuple[str, ...] = ()
    needs_meta_temporal: bool = False
    is_from_model: bool = False
    preferred_tracer: str | None = None
    model_tracers: tuple[str, ...] = ()
    marker_measures: dict[str, str] | None = None
    clock_markers: tuple[str, ...] = ()

    @property
    def extra_regions(self) -> tuple[str, ...]:
        """The regions that are not features, and are read if present."""
        names = list(self.sensitivity_regions)
        if self.needs_meta_temporal:
            names += list(get_meta_temporal_volumes().index.difference([*self.regions, *names]))
        return tuple(names)

    @property
    def is_vertexwise(self) -> bool:
        """Whether the features are surface vertices, and not regional means."""
        return self.atlas.parent is not None

    @property
    def has_multiregion_composites(self) -> bool:
        """Whether regions are averaged into composites other than left-right pairs."""
        return self.composite_kind not in ("", BILATERAL)

    @classmethod
    def from_settings(cls, settings: Settings, for_fit: bool) -> "FeatureRequest":
        atlas, regions, composite_kind = _resolve_regions(settings, "dk64" if for_fit else "dk68")
        if not regions and not settings.markers:
            raise UsageError(
                f"There is nothing to read. Set {format_option('regions')} or "
                f"{format_option('markers')}."
            )
        extra_regions = []  # validation refits the model with other region sets
        is_plain_region_set = not (settings.markers or composite_kind or settings.atlas)
        if for_fit and settings.validate and is_plain_region_set:
            extra_regions = [name for name in desikan.get_region_set("dk68") if name not in regions]
        return cls(
            atlas=atlas,
            regions=regions,
            composite_kind=composite_kind,
            markers=settings.markers,
            covariates=_resolve_covariate_types(settings),
            allow_missing=not for_fit and not settings.regions,
            sensitivity_regions=tuple(extra_regions),
            needs_meta_temporal=for_fit and _has_regional_suvr(atlas, regions, settings.measure),
        )

    @classmethod
    def from_model(cls, model: ModelDescription) -> "FeatureRequest":
        atlas = model.atlas
        features = [str(name) for name in model.events.index]
        # Hippocampus is the name of the left-right average, but a marker may have it too.
        can_be_region = atlas.parcels["is_cortical"] | (atlas.parcels["hemisphere"] != "both")
        can_be_region |= bool(model.data.get("bilateral") or "has_volumes" in model.data)
        regional_features = set(features) & set(atlas.parcels.index[can_be_region])
        regional_features -= set(model.data.get("markers", []))

        kinds = [kind for kind, names in atlas.composites.items() if regional_features & set(names)]
        composite_kind = kinds[0] if kinds else ""
        composites = atlas.composites[composite_kind].to_dict() if composite_kind else {}
        regions = [
            region
            for region in atlas.base_parcels.index
            if composites.get(region, region) in regional_features
        ]
        return cls(
            atlas=atlas,
            regions=regions,
            composite_kind=composite_kind,
            markers=tuple(name for name in features if name not in regional_features),
            covariates={
                covariate.name: float if covariate.levels is None else str
                for covariate in model.adjustment.covariates
            },
            allow_missing=True,
            needs_meta_temporal=_has_regional_suvr(
                atlas, regions, model.data.get("measure", "suvr")
            ),
            is_from_model=True,
            preferred_tracer=model.data.get("tracer"),
            model_tracers=tuple(model.tracers),
            marker_measures=model.data.get("marker_measures", {}),
            clock_markers=tuple(model.clocks),
        )

    def suggest_region_remedy(self, missing_regions: list[str]) -> str:
        """Return advice for an input that lacks `missing_regions`; "" if there is none specific."""
        if self.has_multiregion_composites:
            return (
                "A composite needs all of its members: add their values, or change "
                f"{format_option('regions')}."
            )
        for name in desikan.REGION_SET_EXCLUSIONS:
            if set(missing_regions) <= set(desikan.load_cortex().index) - set(
                desikan.get_region_set(name)
            ):
                return f"Exclude them with {format_option('regions', name)}."
        return ""


def _has_regional_suvr(atlas: Atlas, regions: list[str], measure: str) -> bool:
    return bool(regions) and measure == "suvr" and atlas.is_builtin and not atlas.parent


def _resolve_covariate_types(settings: Settings) -> dict[str, type | None]:
    categorical_keys = set(map(normalize_label, settings.categorical))
    names = [*settings.covariate_for, *settings.covariates]
    types: dict[str, type | None] = {}
    for key, name in {normalize_label(name): name for name in names}.items():
        is_categorical = key in categorical_keys or is_category_name(name)
        types[key if key in ("age", "sex") else name] = str if is_categorical else None
    return types


def _resolve_regions(settings: Settings, default_set: str) -> tuple[Atlas, list[str], str]:
    """Return the atlas, the regions in its order, and the kind of composite that they form.

    With markers, no region is read unless `settings.regions` is set.
    """
    atlas = read_atlas(*settings.atlas) if settings.atlas else desikan.load_region_atlas()
    choice = (settings.regions or ("none" if settings.markers else default_set)).lower()
    composite_kind = BILATERAL if settings.bilateral else ""
    if settings.atlas and not settings.regions:
        regions = set(atlas.cortex.index)
    elif settings.atlas and choice in REGION_SETS:
        raise UsageError(
            f"With {format_option('atlas')}, {format_option('regions')} takes a file of its "
            f"parcels, and not {choice}."
        )
    elif choice == "vertices":
        if settings.markers or settings.subcortical or settings.bilateral:
            options = ", ".join(map(format_option, ["markers", "subcortical", "bilateral"]))
            raise UsageError(f"Vertices are fitted alone. Remove these: {options}.")
        return desikan.load_vertex_atlas(), list(desikan.load_vertex_atlas().parcels.index), ""
    elif choice in desikan.COMPOSITES:
        if settings.subcortical:
            raise UsageError(
                f"{format_option('regions', choice)} has fixed members. Remove "
                f"{format_option('subcortical')}."
            )
        bilateral_kind = f"{composite_kind} {choice}"
        composite_kind = bilateral_kind if bilateral_kind in atlas.composites else choice
        regions = set(atlas.composites[composite_kind].index)
    elif choice in desikan.REGION_SET_EXCLUSIONS:
        regions = set(desikan.get_region_set(choice))
    else:
        regions = set() if choice == "none" else read_region_list(str(settings.regions), atlas)

    is_bilateral = composite_kind == BILATERAL
    if is_bilateral and regions and regions.isdisjoint(atlas.composites[BILATERAL].index):
        raise UsageError(
            f"The parcels of {atlas.name} do not come in pairs. Remove "
            f"{format_option('bilateral')}."
        )
    regions |= _resolve_subcortical_regions(settings.subcortical, atlas)
    return atlas, [name for name in atlas.base_parcels.index if name in regions], composite_kind


def _resolve_subcortical_regions(names: tuple[str, ...], atlas: Atlas) -> set[str]:
    structures = atlas.subcortex["label"]
    regions: set[str] = set()
    for name in map(str.lower, names):
        if name != "all" and name not in set(structures):
            raise UsageError(
                f"{format_option('subcortical')} takes all or "
                f"{format_truncated_list(structures.unique(), 9)}, not {name}."
            )
        regions |= set(structures.index if name == "all" else structures.index[structures == name])
    return regions
