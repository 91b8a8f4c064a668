"""Read the JSON sidecars of a scan: its tracer, frame times and units, or our exported fields."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from fastebm_neuro.data.labels import is_known_tracer, normalize_tracer
from fastebm_neuro.data.sidecar_fields import ACQUISITION_FIELDS, SCAN_FIELDS
from fastebm_neuro.exceptions import InputError, InvalidBidsError, format_truncated_list
from fastebm_neuro.io.bids.scan_files import ScanFile, parse_entities
from fastebm_neuro.io.tables.assembled import AssembledTable
from fastebm_neuro.io.tables.files import read_json

FIELD_BY_ENTITY = {"trc": "tracer", "pvc": "pvc", "suvr": "reference"}  # of ACQUISITION_FIELDS
# What a derivative inherits from the raw dataset. Its Units may differ, so they are not inherited.
RAW_FIELDS = ("TracerName", "InjectionStart", "FrameTimesStart", "FrameDuration")
EXTENSION = re.compile(r"(\.(stats|func|shape|nii))?\.\w+$")


class _Sidecar(NamedTuple):
    entities: dict[str, str]
    fields: dict[str, Any]


def get_sidecar_path(file: ScanFile) -> Path:
    return file.path.with_name(EXTENSION.sub(".json", file.path.name))


class SidecarReader:
    """Merges sidecars by the BIDS inheritance principle, from a dataset's root down to the scan.

    `dataset_roots` are the dataset that holds the scans, followed by its raw datasets.
    """

    def __init__(self, dataset_roots: list[Path]) -> None:
        self._dataset_roots = dataset_roots
        self._sidecars_by_directory: dict[Path, list[_Sidecar]] = {}

    def annotate_file(self, file: ScanFile) -> None:
        """Set `file.sidecar` and `file.tracer`, and the entities that the sidecar implies."""
        path = get_sidecar_path(file)
        fields = read_json(path, InvalidBidsError) if path.exists() else {}
        if file.kind == "table":
            for entity, name in FIELD_BY_ENTITY.items():
                if label := fields.get(ACQUISITION_FIELDS[name]):
                    file.entities[entity] = str(label)
            participant_id = fields.get(SCAN_FIELDS["participant_id"], file.entities["sub"])
            file.participant_id = str(participant_id)
        else:
            inherited, *raw_inherited = (
                self._merge_inherited(root, file) for root in self._dataset_roots
            )
            raw_fields = {
                name: raw[name]
                for raw in reversed(raw_inherited)
                for name in RAW_FIELDS
                if name in raw
            }
            fields = raw_fields | inherited | fields
        file.sidecar = fields

        # The trc label is free text, so a known tracer takes precedence over it.
        stated_names = filter(None, [fields.get("TracerName"), file.entities.get("trc")])
        names = [normalize_tracer(str(name)) for name in stated_names]
        file.tracer = next(filter(is_known_tracer, names), names[-1] if names else None)
        if file.tracer:
            file.entities.setdefault("trc", file.tracer)

    def _merge_inherited(self, root: Path, file: ScanFile) -> dict[str, Any]:
        participant = file.entities["sub"]
        session_directory = root / participant / (f"ses-{file.session}" if file.session else "")
        pet_directory = session_directory / "pet"
        entities = file.entities | {"sub": participant.removeprefix("sub-")}
        entities |= self._find_dropped_entities(pet_directory, entities, file)
        fields: dict[str, Any] = {}
        for directory in dict.fromkeys(
            [root, root / participant, session_directory, pet_directory]
        ):
            for sidecar in self._list_compatible(directory, entities):
                if sidecar.entities.keys() <= entities.keys():
                    fields |= sidecar.fields
        return fields

    def _find_dropped_entities(
        self, pet_directory: Path, file_entities: dict[str, str], file: ScanFile
    ) -> dict[str, str]:
        """Return the entities of the one raw scan that `file` can come from, if it lacks some."""
        sidecars = self._list_compatible(pet_directory, file_entities)
        candidates = [sidecar.entities for sidecar in sidecars]
        if any(entities.keys() <= file_entities.keys() for entities in candidates):
            return {}
        runs = {entities.get("run", "") for entities in candidates}
        # PETPrep's --combine-runs drops the run entity, and keeps the first run's clock.
        is_petprep = file.kind == "petprep" or file_entities.get("desc") == "preproc"
        if is_petprep and all(map(str.isdecimal, runs)):
            candidates = [
                entities for entities in candidates if entities["run"] == min(runs, key=int)
            ]
        return candidates[0] if len(candidates) == 1 else {}

    def _list_compatible(self, directory: Path, file_entities: dict[str, str]) -> list[_Sidecar]:
        """List the sidecars in `directory` that contradict none of `file_entities`."""
        tracer = normalize_tracer(file_entities.get("trc", ""))
        return [
            sidecar
            for sidecar in self._list_sidecars(directory)
            if all(
                file_entities.get(name, label) == label for name, label in sidecar.entities.items()
            )
            and not _has_other_tracer(sidecar, tracer)
        ]

    def _list_sidecars(self, directory: Path) -> list[_Sidecar]:
        """List the PET sidecars in `directory`, the most general first."""
        if directory not in self._sidecars_by_directory:
            names = os.listdir(directory) if directory.is_dir() else []  # noqa: PTH208
            self._sidecars_by_directory[directory] = [
                _Sidecar(parse_entities(name), read_json(directory / name, InvalidBidsError))
                for name in sorted(names, key=len)
                if (name == "pet.json" or name.endswith("_pet.json")) and not name.startswith(".")
            ]
        return self._sidecars_by_directory[directory]


def _has_other_tracer(sidecar: _Sidecar, tracer: str) -> bool:
    """Whether a sidecar without a trc entity belongs to a scan of another known tracer."""
    if "trc" in sidecar.entities:
        return False
    names = {normalize_tracer(str(sidecar.fields.get("TracerName"))), tracer}
    return len(names) == 2 and all(map(is_known_tracer, names))


def tabulate_sidecars(files: list[ScanFile]) -> AssembledTable:
    """Return a row for each file, with the `SCAN_FIELDS` and the covariates in its sidecar."""
    records = []
    for file in files:
        covariates = file.sidecar.get("Covariates", {})
        if not isinstance(covariates, dict):
            raise InputError(f"The sidecar of {file.name}: Covariates must map names to values.")
        fields = {column: file.sidecar.get(field) for column, field in SCAN_FIELDS.items()}
        values = covariates | fields | {"participant_id": file.participant_id}
        records.append({name: str(value) for name, value in values.items() if value is not None})
    return AssembledTable.from_records(
        f"the sidecars of {format_truncated_list((file.path.name for file in files), 1)}",
        records,
        [f"the sidecar of {file.name}" for file in files],
        [file.path.with_suffix(".json") for file in files if file.sidecar],
    )
