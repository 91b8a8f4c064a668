"""Find the files that hold one scan each, and parse their names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from fastebm_neuro.data.region_names import MEASURES
from fastebm_neuro.exceptions import InputError, InvalidBidsError, MissingInputError

MAX_DEPTH = 7
MAX_FILES = 2_000_000
SKIPPED_DIRECTORIES = {
    *("derivatives", "sourcedata", "code", "logs", "figures", "phenotype", "groups"),
    *("dwi", "func", "fmap", "label", "scripts", "tmp", "touch", "trash"),
}
# Each group is a kind of file: a value of `Settings.source`, or one of AUXILIARY_KINDS.
FILE_KIND_PATTERN = re.compile(
    r"(?P<table>.*_seg-[a-z0-9]+_desc-(suvr|thickness|volume)_dseg\.tsv)"
    r"|(?P<reference>.*_(label|ref)-.*_(tacs|timeseries)\.tsv)"
    r"|(?P<petprep>.*_seg-.*_(tacs|timeseries)\.tsv)"
    r"|(?P<clinica>.*_space-desikan_.*statistics\.tsv)"
    r"|(?P<petsurfer>.*gtm\.stats\.dat|.*_model-.*_kinpar\.tsv)"
    r"|(?P<freesurfer>lh\..*\.stats)"
    r"|(?P<surface>((.*_)?hemi-(L|lh)[_.]|(.*[_.])?lh\.)(?!.*(surf|label)\.gii).*(gii|mgh|mgz))"
    r"|(?P<right>((.*_)?hemi-(R|rh)[_.]|(.*[_.])?rh\.).*(gii|mgh|mgz))"
    r"|(?P<segstats>(?![lr]h\.|(aseg|wmparc|brainvol)\.stats).*\.(stats|sum|summary|dat|txt))"
    r"|(?P<image>(.*[_.-])?(pet|suvr)\.(nii|nii\.gz|mgz))"
    r"|(?P<labels>(.*[_.-])?aparc\+?aseg(_.*dseg)?\.(nii|nii\.gz|mgz))"
    r"|(?P<morph>.*_seg-.*_morph\.tsv)",
    re.IGNORECASE,
)
IMAGE_SUFFIXES = (".nii", ".nii.gz", ".mgz")
IMAGE_NAMING_ADVICE = (
    "Name each PET image like sub-01_pet.nii.gz, or sub-01_suvr.nii.gz if it holds SUVR, and the "
    "FreeSurfer labels registered to it like sub-01_aparc+aseg.nii.gz. Keep each file's extension "
    "(.nii, .nii.gz or .mgz). For repeat scans, write sub-01_ses-02 in place of sub-01."
)
AUXILIARY_KINDS = ("right", "labels", "reference", "morph")  # read only together with a scan's file
# Kinds whose file names are too general to identify them, and the header that does.
HEADER_PATTERNS = {
    "segstats": rb"# ColHeaders.* SegId .* Mean\b",
    "freesurfer": rb"# ColHeaders +StructName .* ThickAvg\b",
}
HEADER_BYTES = 1 << 14
# Words in the names of the surface files that recon-all, sMRIPrep and fMRIPrep write.
NON_PET_SURFACE = re.compile(
    r"[._](thickness|volume|area|curv|sulc|w-g|jacobian_white|[HK]|pial_lgi|ribbon|hippo[\w-]+"
    r"|dseg|mask|bold)(?=\.)"
)
TEMPLATE_SUBJECT = re.compile(r"fsaverage(\d|_sym)?|[lr]h\.EC_average")
LONGITUDINAL_DIRECTORY = re.compile(r"(?P<timepoint>.+)\.long\.(?P<base>.+)")
_ENTITY = re.compile(r"(?<![^_/])([a-z]+)-([A-Za-z0-9+]+)")

ScanKey = tuple[str, str | None]  # participant and session


@dataclass
class ScanFile:
    """A file of one scan. `SidecarReader` fills in `sidecar` and `tracer`."""

    path: Path
    root: Path  # the input, or a pipeline under its derivatives/
    name: str  # relative to root
    kind: str  # a group of FILE_KIND_PATTERN
    entities: dict[str, str]  # always with "sub"
    participant_id: str
    sidecar: dict[str, Any] = field(default_factory=dict)
    tracer: str | None = None

    @property
    def session(self) -> str | None:
        return self.entities.get("ses")

    @property
    def scan_key(self) -> ScanKey:
        return self.entities["sub"], self.session

    @property
    def top_directory(self) -> str:
        return self.name.removeprefix("subjects/").split("/")[0]

    @property
    def is_kinetic_table(self) -> bool:
        """Whether this is a table of a kinetic model's parameters, from PETsurfer-BIDS."""
        return self.kind == "petsurfer" and self.name.lower().endswith(".tsv")

    @property
    def measures(self) -> tuple[str, ...]:
        """The values of `Settings.measure` that this file can supply."""
        if self.kind in AUXILIARY_KINDS or self.entities.get("model", "suvr").lower() != "suvr":
            return ()
        if self.kind == "table":
            return (self.entities["desc"],)
        if self.kind == "freesurfer":
            return ("thickness", "volume")
        if self.kind != "surface" or "suvr" in self.path.name.lower():
            return ("suvr",)
        if match := NON_PET_SURFACE.search(self.path.name):
            return (match[1],) if match[1] in MEASURES else ()
        return MEASURES


def find_scan_files(root: Path) -> list[ScanFile]:
    """Return the files of a known kind under `root`, except those of template subjects."""
    kinds = {}
    for count, name in enumerate(_walk_directory(root, "", 0)):
        if count > MAX_FILES:
            raise InputError(
                f"{root} holds over {MAX_FILES:,} files. Give one dataset's directory."
            )
        if kind := _match_kind(name):
            kinds[name] = kind
    # One valid header confirms every file with a similar name, so that a corrupt one among them
    # raises an error instead of being skipped.
    name_patterns = {
        name: mask_digits(name) if kind == "segstats" else name.rpartition("/")[2]
        for name, kind in kinds.items()
        if kind in HEADER_PATTERNS
    }
    confirmed_patterns = set()
    for name, pattern in name_patterns.items():
        if pattern not in confirmed_patterns and detect_file_kind(root, name):
            confirmed_patterns.add(pattern)
    files = [
        _create_scan_file(root, name, kind)
        for name, kind in kinds.items()
        if name not in name_patterns or name_patterns[name] in confirmed_patterns
    ]
    return [file for file in files if not TEMPLATE_SUBJECT.fullmatch(file.participant_id)]


def list_images(root: Path) -> list[str]:
    """Return the paths, relative to `root`, of the images under it, whatever their names."""
    names = islice(_walk_directory(root, "", 0), MAX_FILES)
    return [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]


def detect_file_kind(root: Path, name: str) -> str | None:
    """Return the kind of the file `name`, from that name and if necessary from its header."""
    kind = _match_kind(name)
    if kind not in HEADER_PATTERNS:
        return kind
    try:
        with (root / name).open("rb") as file:
            header = file.read(HEADER_BYTES)
    except OSError as error:
        raise _create_access_error(error) from None
    return kind if re.search(HEADER_PATTERNS[kind], header) else None


def parse_entities(name: str) -> dict[str, str]:
    """Return the BIDS entities in a file name or a path."""
    return dict(_ENTITY.findall(name))


def mask_digits(name: str) -> str:
    """Return a key that is equal for names that differ only in their numbers."""
    return re.sub(r"\d+", "0", name)


def _match_kind(name: str) -> str | None:
    match = FILE_KIND_PATTERN.fullmatch(name.rpartition("/")[2])
    return match.lastgroup if match else None


def _walk_directory(root: Path, prefix: str, depth: int) -> Iterator[str]:
    """Yield, in sorted order, the paths relative to `root` of the files under `prefix`."""
    try:
        with os.scandir(f"{root}/{prefix}") as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing)
    except OSError as error:
        raise _create_access_error(error) from None
    for name, is_directory in entries:
        if name.startswith("."):
            continue
        if not is_directory:
            yield prefix + name
        elif name not in SKIPPED_DIRECTORIES and depth < MAX_DEPTH:
            yield from _walk_directory(root, f"{prefix}{name}/", depth + 1)


def _create_access_error(error: OSError) -> InputError:
    return MissingInputError(
        f"Cannot open {error.filename}: {error.strerror}. Check its permissions."
    )


def _create_scan_file(root: Path, name: str, kind: str) -> ScanFile:
    entities: dict[str, str] = {}
    for entity, label in _ENTITY.findall(re.sub(r"\.long\.[^/]*", "", name)):
        if entity in ("sub", "ses") and entities.get(entity, label) != label:
            raise InvalidBidsError(
                f"{name} is named for {entity}-{label} but is under {entity}-{entities[entity]}. "
                "Move or rename it."
            )
        entities["label" if entity == "ref" else entity] = label  # "ref" in earlier PETPrep
    participant_id = _parse_participant_id(name.removeprefix("subjects/"), entities.get("sub"))
    entities["sub"] = participant_id
    return ScanFile(root / name, root, name, kind, entities, participant_id)


def _parse_participant_id(name: str, sub_label: str | None) -> str:
    """Take the id from a sub- entity, or else from the top directory's or the file's name."""
    top, *subpath = name.split("/")
    if subpath and LONGITUDINAL_DIRECTORY.fullmatch(top):
        return top
    if sub_label:
        # Outside BIDS, labels such as sub-002_S_0295 and sub-P-01 contain separators.
        match = re.search(r"(?<![^_/])sub-[^/.]*?(?=_[a-z]+-|/)", name)
        return match[0] if match else f"sub-{sub_label}"
    return top if subpath else top.split(".")[0]
