"""Read each scan's file, and divide uptake by that of the reference region."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.exceptions import InputError, UsageError, format_option, format_truncated_list
from fastebm_neuro.io.bids import formats
from fastebm_neuro.io.bids.formats import RegionalValues
from fastebm_neuro.io.bids.frames import FrameSelector, UnusableScanError
from fastebm_neuro.io.bids.image import read_gtm_means, read_image
from fastebm_neuro.io.bids.scan_files import ScanFile
from fastebm_neuro.io.bids.sidecars import get_sidecar_path
from fastebm_neuro.io.bids.surface import find_right_hemisphere, read_surfaces
from fastebm_neuro.io.reference import NO_REFERENCE, average_uptake, resolve_reference_labels

DEFAULT_MASKS = ("inferiorcerebellum", "cerebellum")  # PETPrep's labels, in order of precedence
NATIVE_SPACES = ("T1w", "orig", "anat", "fsnative")
ACTIVITY_UNITS = re.compile(r"bq|ci\b|ci/|g/m?l|counts|^suv(?!r)")


class ScanReader:
    """Reads the selected `files`, all with one reference.

    `auxiliary_files` supply labels, volumes and reference curves. With `needs_volumes`, the
    volumes are read even if the reference does not need them.

    Attributes
    ----------
    reference
        The name of the reference region; None if it is unknown or does not apply.
    used_files
        Every file that has been read.
    """

    def __init__(
        self,
        files: list[ScanFile],
        auxiliary_files: list[ScanFile],
        settings: Settings,
        needs_volumes: bool,
    ) -> None:
        self.used_files: list[Path] = []
        self._settings = settings
        self._needs_volumes = needs_volumes
        self._auxiliary_files: dict[tuple[str, str], list[ScanFile]] = {}  # by kind and participant
        for file in auxiliary_files:
            self._auxiliary_files.setdefault((file.kind, file.entities["sub"]), []).append(file)

        requested = normalize_label(" ".join(settings.reference))
        self._mask_label = self._select_mask_label(files, requested)
        self._reference_labels: list[str] = []
        first = files[0]
        has_no_reference = first.kind in ("surface", "freesurfer")
        if has_no_reference and requested not in ("", NO_REFERENCE):
            raise UsageError(
                f"{first.name} holds no reference region, and its values are used unchanged. "
                f"Remove {format_option('reference')}."
            )
        is_named_suvr = not requested and all("suvr" in file.path.name.lower() for file in files)
        is_normalized = first.kind in ("table", "clinica") or is_named_suvr
        if has_no_reference or is_normalized or requested == NO_REFERENCE:
            self.reference = first.entities.get("suvr")
            # A kinetic table is SUVR whatever Units it inherits from the image.
            if settings.measure == "suvr" and not first.is_kinetic_table:
                _check_suvr_units(files)
        elif self._mask_label:
            self.reference = f"label-{self._mask_label}"
        else:
            self._reference_labels = resolve_reference_labels(settings.reference)
            self.reference = " ".join(self._reference_labels)

    def read_scan(self, file: ScanFile) -> RegionalValues:
        """Return the scan's values over the reference's, or its `error_reason`."""
        try:
            result = self._read_file(file)
            reference_uptake = self._compute_reference_uptake(file, result)
        except UnusableScanError as error:
            return RegionalValues({}, error_reason=str(error))
        ratios = {label: value / reference_uptake for label, value in result.values.items()}
        return replace(result, values=ratios)

    def _read_file(self, file: ScanFile) -> RegionalValues:
        self.used_files.append(file.path)
        if file.kind == "table":
            return formats.read_dseg_table(file.path, self._settings.measure)
        if file.kind == "surface":
            right_path = find_right_hemisphere(file.path)
            self.used_files.append(right_path)
            return RegionalValues({}, vertices=read_surfaces(file.path, right_path))
        if file.kind == "freesurfer":
            return self._read_anatomy(file)
        if file.is_kinetic_table:
            return formats.read_kinetic_table(file.path)
        if file.kind == "clinica":
            return formats.read_clinica_statistics(file.path)
        if file.kind == "image":
            labels_path = self._find_auxiliary_file(file, "labels")
            if not labels_path:
                raise UnusableScanError("no aparc+aseg in the image's space")
            return read_image(file.path, labels_path, self._create_frame_selector(file))
        if file.kind == "petprep":
            return self._read_petprep(file)
        gtm_path = file.path.with_name(file.path.name.replace("stats.dat", "nii.gz"))
        if file.kind == "petsurfer" and gtm_path.exists():
            self.used_files.append(gtm_path)
            read_means = partial(read_gtm_means, gtm_path, self._create_frame_selector(file))
            return formats.read_segmentation_stats(file.path, read_means)
        return formats.read_segmentation_stats(file.path)

    def _read_petprep(self, file: ScanFile) -> RegionalValues:
        result = formats.read_tacs(file.path, self._create_frame_selector(file))
        needs_volumes = self._reference_labels or self._needs_volumes
        if needs_volumes and (morph_path := self._find_auxiliary_file(file, "morph")):
            return replace(result, volumes=formats.read_morph_volumes(morph_path))
        return result

    def _read_anatomy(self, file: ScanFile) -> RegionalValues:
        right_path = find_right_hemisphere(file.path)
        self.used_files.append(right_path)
        result = formats.read_anatomical_stats(file.path, right_path, self._settings.measure)
        aseg_path = file.path.with_name("aseg.stats")
        if self._settings.measure != "volume" or not aseg_path.exists():
            return result
        self.used_files.append(aseg_path)
        return RegionalValues(formats.read_subcortical_volumes(aseg_path) | result.values)

    def _create_frame_selector(self, file: ScanFile) -> FrameSelector:
        sidecar_name = get_sidecar_path(file).name
        return FrameSelector(self._settings.frames, file.tracer, file.sidecar, sidecar_name)

    def _compute_reference_uptake(self, file: ScanFile, result: RegionalValues) -> float:
        """Return the divisor for `result`; 1 if its values are used unchanged."""
        labels = self._reference_labels
        hint = f"see {format_option('reference')}"
        if self._mask_label:
            curves = self._list_mask_curves(file, normalize_label(self._mask_label))
            if not curves:
                raise UnusableScanError(f"no {self.reference} curve; {hint}")
            self.used_files.append(curves[0].path)
            result = formats.read_tacs(curves[0].path, self._create_frame_selector(file))
            labels = list(result.values)
        if not labels:
            return 1
        uptake = np.array([result.values.get(label, np.nan) for label in labels])
        volumes = np.array([result.volumes.get(label, np.nan) for label in labels])
        reference_uptake = float(average_uptake(uptake, volumes))
        if np.isnan(reference_uptake):
            raise UnusableScanError(f"no uptake in {self.reference}; {hint}")
        return reference_uptake

    def _select_mask_label(self, files: list[ScanFile], requested: str) -> str | None:
        """Return the `requested` or default PETPrep reference mask, if any scan has its curve."""
        for label in [requested, requested.removeprefix("label")] if requested else DEFAULT_MASKS:
            for file in files:
                if curves := self._list_mask_curves(file, label):
                    return curves[0].entities["label"]
        return None

    def _list_mask_curves(self, file: ScanFile, label: str) -> list[ScanFile]:
        """List PETPrep's curves of the reference mask `label` from the same image as `file`."""
        image_entities = _get_image_entities(file)
        return [
            curve
            for curve in self._auxiliary_files.get(("reference", file.entities["sub"]), [])
            if normalize_label(curve.entities["label"]) == label
            and _get_image_entities(curve).items() <= image_entities.items()
            and image_entities.keys() - {"trc"} <= curve.entities.keys()
        ]

    def _find_auxiliary_file(self, file: ScanFile, kind: str) -> Path | None:
        """Return the participant's "morph" or "labels" file that is closest to the scan.

        That is one in its directory, else of its session, else without a session.
        """
        entity = "seg" if kind == "morph" else "space"

        def get_label(scan_file: ScanFile) -> str | None:
            label = scan_file.entities.get(entity)
            return None if label in NATIVE_SPACES else label

        candidates = [
            candidate
            for candidate in self._auxiliary_files.get((kind, file.entities["sub"]), [])
            if get_label(candidate) == get_label(file)
        ]
        matches = (
            [candidate for candidate in candidates if candidate.path.parent == file.path.parent]
            or [candidate for candidate in candidates if candidate.scan_key == file.scan_key]
            or [candidate for candidate in candidates if candidate.session is None]
            or (candidates[:1] if kind == "morph" else [])
        )
        if not matches:
            return None
        if len(matches) > 1 and kind == "labels":
            names = format_truncated_list(match.name for match in matches)
            raise InputError(f"{file.name} matches several label images: {names}. Keep one.")
        self.used_files.append(matches[0].path)
        return matches[0].path


def _get_image_entities(file: ScanFile) -> dict[str, str]:
    """Return the entities that identify the image from which a curve was extracted."""
    return {name: label for name, label in file.entities.items() if name not in ("seg", "label")}


def _check_suvr_units(files: list[ScanFile]) -> None:
    """Raise InputError if the sidecar of a file that is used as SUVR states units of activity."""
    for file in files:
        units = str(file.sidecar.get("Units", ""))
        if ACTIVITY_UNITS.search(units.casefold()):
            raise InputError(
                f"{file.name} holds {units}, and not SUVR. Divide it by a reference region's "
                "uptake first, and update Units in its sidecar."
            )
