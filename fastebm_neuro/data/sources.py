"""Sources, each one tracer in one cohort, and their links to the scale of a pooled model.

A link is the `ScaleTransform` between a source's units and those of the reference source.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.metadata import AcquisitionMetadata
from fastebm_neuro.models.harmonization.scale_transform import ScaleTransform

Source = tuple[str, str]  # the tracer and the cohort; either is empty if not known

ADNI_COHORT = "ADNI"  # inferred from the ids, so scans have it without the user's naming it
FITTED_COHORT = "the fitted cohort"  # of a model that was calibrated and not pooled
DEFAULT_COHORTS = ("", FITTED_COHORT)  # whose links serve scans without a cohort, by priority


def get_sources(info: pd.DataFrame) -> pd.MultiIndex:
    """Return the (tracer, cohort) of each row of `info`."""
    labels = info.reindex(columns=["tracer", "cohort"]).astype(object).fillna("")
    return pd.MultiIndex.from_frame(labels.astype(str))


def format_source(source: Source) -> str:
    """Return a name such as "FTP in ADNI", without the components that are not known."""
    return " in ".join(filter(None, source))


def format_source_names(sources: list[Source]) -> list[str]:
    """Name each source by its tracer, and by its cohort too if there are several cohorts."""
    if len({cohort for _, cohort in sources}) > 1:
        return [format_source(source) or "unnamed" for source in sources]
    return [tracer or cohort or "unnamed" for tracer, cohort in sources]


@dataclass(frozen=True)
class SourceCalibration:
    """One source's scale transform, with a description of the sample that it was fitted to."""

    source: Source
    transform: ScaleTransform
    metadata: AcquisitionMetadata
    person_count: int
    control_count: int
    paired_count: int = 0  # participants who also have a scan from another source
    missing_features: tuple[str, ...] = ()  # without values, so their transform is not fitted


@dataclass(frozen=True)
class Harmonization:
    """The calibrations of all sources: the reference first, and then by decreasing size.

    The arrays of each transform are in the order of `features`.
    """

    features: tuple[str, ...]
    calibrations: tuple[SourceCalibration, ...]
    excluded_sources: dict[Source, str] = field(default_factory=dict)  # with the reason

    @property
    def sources(self) -> list[Source]:
        return [calibration.source for calibration in self.calibrations]

    @property
    def source_names(self) -> list[str]:
        return format_source_names(self.sources)

    @property
    def tracers(self) -> list[str]:
        return list(dict.fromkeys(tracer for tracer, _ in self.sources if tracer))

    def build_summary(self) -> pd.DataFrame:
        """Compare each source with the reference.

        `level` is the difference in the normal level. `gain`, with its 95% CI, and `noise` are
        ratios.
        """
        reference = self.calibrations[0].transform
        rows = []
        for calibration in self.calibrations:
            transform = calibration.transform
            interval_factor = np.exp(ndtri(0.975) * transform.log_gain_sd)
            median_gain = np.median(transform.gain[transform.is_summarized])
            level_differences = transform.level - transform.reference_level
            rows.append(
                {
                    "people": calibration.person_count,
                    "controls": calibration.control_count,
                    "paired": calibration.paired_count,
                    "level": np.median(level_differences[transform.is_summarized]),
                    "gain": transform.typical_gain,
                    "gain_low": transform.typical_gain / interval_factor,
                    "gain_high": transform.typical_gain * interval_factor,
                    "power": transform.power,
                    "noise": median_gain * transform.noise / reference.noise,
                }
            )
        return pd.DataFrame(rows, pd.Index(self.source_names, name="source"))

    def find_candidates(self, source: Source) -> list[Source]:
        """List the model's sources, calibrated or excluded, that scans of `source` can be from."""
        tracer, cohort = source
        all_sources = [*self.sources, *self.excluded_sources]
        accepts_any_tracer = not tracer and len(self.tracers) < 2
        tracers = ["", *self.tracers] if accepts_any_tracer else [tracer]
        candidates = [candidate for candidate in all_sources if candidate[0] in tracers]
        matches = [candidate for candidate in candidates if candidate[1] == cohort]
        if cohort and not matches:
            key = normalize_label(cohort)
            matches = [other for other in candidates if normalize_label(other[1]) == key]
        if matches:
            return matches
        cohorts = {name for _, name in all_sources}
        is_named = bool(cohort) and (cohort != ADNI_COHORT or cohort in cohorts)
        has_named_link = any(name not in DEFAULT_COHORTS for _, name in candidates)
        if is_named and has_named_link and len(cohorts) > 1:
            return []
        defaults = [other for name in DEFAULT_COHORTS for other in candidates if other[1] == name]
        return defaults[:1] or candidates

    def find_index(self, source: Source) -> int:
        """Return the index of `source` in `calibrations`; -1 if it is absent or ambiguous."""
        candidates = self.find_candidates(source)
        if len(candidates) != 1 or candidates[0] in self.excluded_sources:
            return -1
        return self.sources.index(candidates[0])

    def find_indices(self, info: pd.DataFrame) -> np.ndarray:
        """Apply `find_index` to the source of each row of `info`."""
        codes, sources = get_sources(info).factorize()
        return np.array([self.find_index(source) for source in sources], int)[codes]

    def get_noise_ratios(self, calibration_indices: np.ndarray) -> np.ndarray:
        """Return each scan's noise SD as a multiple of the model's; 1 where the index is -1."""
        ratios = [calibration.transform.noise for calibration in self.calibrations]
        return np.array([*ratios, 1])[calibration_indices]

    def convert_values(
        self, values: pd.DataFrame, calibration_indices: np.ndarray, *, inverse: bool = False
    ) -> pd.DataFrame:
        """Convert (n_scans, n_features) `values` to the reference's units, or back if `inverse`.

        A row whose index in `calibration_indices` is -1 becomes NaN.
        """
        columns = pd.Index(self.features).get_indexer(values.columns.map(str))
        original = values.to_numpy(float, na_value=np.nan)[:, np.argsort(columns)]
        converted = np.full(original.shape, np.nan)
        for index, calibration in enumerate(self.calibrations):
            transform = calibration.transform
            convert = transform.from_reference if inverse else transform.to_reference
            in_source = calibration_indices == index
            converted[in_source] = convert(original[in_source])
        return pd.DataFrame(converted[:, columns], values.index, values.columns)
