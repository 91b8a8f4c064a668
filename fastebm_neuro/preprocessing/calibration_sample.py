"""The sample from which pooling and calibration estimate each source's scale transform."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fastebm_neuro.data import input_checks as checks
from fastebm_neuro.data.metadata import AcquisitionMetadata, build_metadata
from fastebm_neuro.data.scans import MIN_GROUP_SIZE, Scans
from fastebm_neuro.data.sources import Source, SourceCalibration, format_source_names, get_sources
from fastebm_neuro.exceptions import InputError, format_truncated_list
from fastebm_neuro.models.constants import MAX_TRAJECTORY_SCANS
from fastebm_neuro.models.harmonization.estimation import (
    HarmonizationDesign,
    estimate_normal_range,
    initialize_transform,
)
from fastebm_neuro.models.harmonization.scale_transform import ScaleTransform
from fastebm_neuro.models.resampling import get_evenly_spaced_indices
from fastebm_neuro.preprocessing.overlap import get_region_mask

MIN_SOURCE_CONTROLS = 15
MAX_FEATURES = 500
MAX_GAINS = 3000  # n_sources * n_features
# Prior SDs of a log gain. Its prior mean is the log ratio of the controls' spreads for another
# tracer, and 0 for the same tracer in another cohort.
TRACER_PRIOR_SD = 0.4
COHORT_PRIOR_SD = 0.15
MAX_LOG_GAIN_SD = 0.2  # of the estimate; a source with a less certain gain gets no link
MAX_SAME_UNIT_RATIO = 2.0  # between two spreads of controls; a larger one can mean other units
MAX_FLOOR_GAIN = 3.0  # of a score, such as CDR, whose units the controls do not determine
FEW_CONTROLS_REASON = f"under {MIN_SOURCE_CONTROLS} controls"
FEW_AFFECTED_REASON = "too few affected people to learn its gain"


def check_sources(scans: Scans, source_count: int) -> None:
    """Refuse scans with a missing tracer, or with too many gains to estimate."""
    is_missing = scans.info["tracer"].isna()
    if scans.tracers and is_missing.any():
        raise InputError(f"tracer is missing for scan {is_missing.idxmax()}. Give it.")
    feature_count = scans.values.shape[1]
    if feature_count > MAX_FEATURES or source_count * feature_count > MAX_GAINS:
        raise InputError(
            f"Cannot pool {feature_count:,} features from {source_count} sources: the limits are "
            f"{MAX_FEATURES} features, and {MAX_GAINS:,} over all tracers and cohorts. Use "
            "regions, and give sites as a covariate."
        )


def select_processing_items(metadata: AcquisitionMetadata) -> AcquisitionMetadata:
    """Keep the items that a `SourceCalibration` records."""
    return build_metadata(**{name: metadata.get(name) for name in ("reference", "pvc", "frames")})


@dataclass(frozen=True)
class CalibrationSample:
    """One scan for each participant and source, with controls first and then sorted by content.

    A `scale` argument is the reference's spread in controls, signed by the direction of disease,
    with shape (n_features,). A `transforms` argument follows `sources`.
    """

    scans: Scans
    values: np.ndarray  # (n_scans, n_features), each in its source's units
    is_control: np.ndarray
    person_indices: np.ndarray
    source_indices: np.ndarray  # into `sources`
    sources: list[Source]

    @classmethod
    def from_scans(
        cls, scans: Scans, is_control: np.ndarray, person: np.ndarray, sources: list[Source]
    ) -> "CalibrationSample":
        """Sample the scans of `sources`, evenly if there are over `MAX_TRAJECTORY_SCANS`."""
        values = checks.to_numeric_array(scans.values)
        checks.check_cells(scans.values, np.isinf(values), "is not finite")
        source_indices = pd.MultiIndex.from_tuples(sources).get_indexer(get_sources(scans.info))
        # Ranks within a source do not depend on its units. Their square roots seldom tie in sum.
        ranks = pd.DataFrame(values).groupby(source_indices).rank(pct=True)
        order = np.lexsort([np.nansum(np.sqrt(ranks), 1).round(9), ~is_control])
        order = order[~np.isnan(values[order]).all(1)]
        max_count = MAX_TRAJECTORY_SCANS // len(sources)
        is_sampled = np.zeros(len(values), bool)
        for index in range(len(sources)):
            rows = order[source_indices[order] == index]
            rows = rows[~pd.Index(person[rows]).duplicated()]
            is_sampled[rows[get_evenly_spaced_indices(len(rows), max_count)]] = True
        rows = order[is_sampled[order]]
        return cls(
            scans=scans.select_rows(rows),
            values=values[rows],
            is_control=is_control[rows],
            person_indices=pd.factorize(person[rows])[0],
            source_indices=source_indices[rows],
            sources=sources,
        )

    def convert_values(self, transforms: list[ScaleTransform]) -> np.ndarray:
        """Return `values` in the reference's units."""
        converted = np.empty(self.values.shape)
        for index, transform in enumerate(transforms):
            in_source = self.source_indices == index
            converted[in_source] = transform.to_reference(self.values[in_source])
        return converted

    def get_noise_ratios(self, transforms: list[ScaleTransform]) -> np.ndarray:
        """Return each scan's noise SD as a multiple of the model's."""
        return np.array([transform.noise for transform in transforms])[self.source_indices]

    def check_control_counts(self, has_reference: bool) -> None:
        """Refuse a feature that under five controls of a source have.

        A source other than the reference can lack a feature altogether.
        """
        for index, name in enumerate(format_source_names(self.sources)):
            in_source = self.source_indices == index
            is_reference = has_reference and index == 0
            is_observed = ~np.isnan(self.values[in_source])
            counts = is_observed[self.is_control[in_source]].sum(0)
            is_sparse = (is_observed.any(0) | is_reference) & (counts < MIN_GROUP_SIZE)
            if is_sparse.any():
                alternative = "" if is_reference else ", or leave its cells there empty"
                raise InputError(
                    f"Under {MIN_GROUP_SIZE} controls of {name} have "
                    f"{format_truncated_list(self.scans.values.columns[is_sparse])}, too few to "
                    f"estimate the normal level. Remove the feature{alternative}."
                )

    def compute_spread_ratios(self, scale: np.ndarray) -> np.ndarray:
        """Return the controls' spread over `scale`, shape (n_sources, n_features).

        It is 0 for a score at its floor or ceiling, and NaN for a feature that a source lacks.
        """
        spreads = np.full((len(self.sources), len(scale)), np.nan)
        for index in range(len(self.sources)):
            controls = self.values[self.is_control & (self.source_indices == index)]
            columns = ~np.isnan(controls).all(0)
            directions = np.sign(scale[columns])
            spreads[index, columns] = estimate_normal_range(controls[:, columns], directions)[1]
        return spreads / np.abs(scale)

    def select_imaged_features(self, scale: np.ndarray) -> np.ndarray:
        """Mark the features that share a source's gain and power: the regions.

        Where no feature is a known region, they are those that can be PET uptake and whose spread
        has about the typical ratio to `scale` in every source.
        """
        is_region = get_region_mask(self.scans)
        if is_region.any():
            return is_region
        features = self.scans.features
        ratios = self.compute_spread_ratios(scale)
        is_imaged = (ratios != 0).all(0)
        if "measure" in features:
            is_imaged &= features["measure"].eq("suvr").to_numpy()
        else:
            is_imaged &= bool(self.scans.tracers)
        if is_imaged.any():
            log_ratios = pd.DataFrame(np.log(ratios[:, is_imaged]))
            deviations = log_ratios.sub(log_ratios.median(axis=1), axis=0).abs()
            is_imaged[is_imaged] = deviations.max() <= np.log(MAX_SAME_UNIT_RATIO)
        return is_imaged

    def compute_step_ratios(self, transforms: list[ScaleTransform]) -> np.ndarray:
        """Estimate gains from the 10th percentile of the nonzero deviations from the normal level.

        Returns shape (n_sources, n_features), relative to the first source.
        """
        levels = np.array([transform.level for transform in transforms])
        deviations = pd.DataFrame(np.abs(self.values - levels[self.source_indices]))
        steps = deviations.where(deviations > 0).groupby(self.source_indices).quantile(0.1)
        return (steps / steps.iloc[0]).to_numpy()

    def check_floor_units(self, gains: np.ndarray, design: HarmonizationDesign) -> None:
        """Refuse a score at its floor if its estimate in (n_sources, n_features) `gains` is not ~1.

        Such a score has no spread in controls that would give its units.
        """
        is_rescaled = design.is_at_floor & (np.abs(np.log(gains)) > np.log(MAX_FLOOR_GAIN))
        is_rescaled &= ~get_region_mask(self.scans)
        if is_rescaled.any():
            index = is_rescaled.any(1).argmax()
            names = format_truncated_list(self.scans.values.columns[is_rescaled[index]])
            raise InputError(
                f"{names}: the scale in {format_source_names(self.sources)[index]} differs from "
                f"the reference's by over a factor of {MAX_FLOOR_GAIN:g}, and the controls have "
                "no spread from which to estimate it. Convert the values to the reference's "
                "units, or remove the feature."
            )

    def initialize_transforms(
        self, reference_level: np.ndarray, scale: np.ndarray
    ) -> list[ScaleTransform]:
        """Match each source's controls to the reference's normal level and `scale`."""
        is_imaged = self.select_imaged_features(scale)
        transforms = []
        for index in range(len(self.sources)):
            in_source = self.source_indices == index
            values = self.values[in_source]
            values = np.where(np.isnan(values).all(0), reference_level, values)
            is_control = self.is_control[in_source]
            transforms.append(
                initialize_transform(values, is_control, reference_level, scale, is_imaged)
            )
        return transforms

    def build_design(
        self, transforms: list[ScaleTransform], known_tracers: list[str], has_reference: bool
    ) -> HarmonizationDesign:
        """Collect the indices and the priors on the gains, given the initial `transforms`."""
        gain_priors = []
        for (tracer, _), transform in zip(self.sources, transforms, strict=True):
            log_gain = np.log(transform.typical_gain)
            if tracer in known_tracers and abs(log_gain) < np.log(MAX_SAME_UNIT_RATIO):
                gain_priors.append((0.0, COHORT_PRIOR_SD))
            else:
                gain_priors.append((log_gain, TRACER_PRIOR_SD))
        marker_log_gains = np.log([transform.gain for transform in transforms])
        is_at_floor = self.compute_spread_ratios(transforms[0].knee) == 0
        return HarmonizationDesign(
            self.source_indices,
            self.person_indices,
            np.array(gain_priors),
            marker_log_gains,
            is_at_floor,
            has_reference,
        )

    def build_calibrations(self, transforms: list[ScaleTransform]) -> list[SourceCalibration]:
        """Attach each source's metadata and sample sizes to its transform."""
        is_paired = np.bincount(self.person_indices)[self.person_indices] > 1
        calibrations = []
        for index, source in enumerate(self.sources):
            in_source = self.source_indices == index
            is_missing = np.isnan(self.values[in_source]).all(0)
            calibrations.append(
                SourceCalibration(
                    source=source,
                    transform=transforms[index],
                    metadata=select_processing_items(self.scans.get_source_metadata(source)),
                    person_count=int(in_source.sum()),
                    control_count=int(self.is_control[in_source].sum()),
                    paired_count=int(is_paired[in_source].sum()),
                    missing_features=tuple(map(str, self.scans.values.columns[is_missing])),
                )
            )
        return calibrations
