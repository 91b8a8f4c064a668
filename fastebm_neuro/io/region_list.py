"""Read a file that lists regions."""

import re
from pathlib import Path

from fastebm_neuro.atlas.atlas import Atlas
from fastebm_neuro.config.settings import REGION_SETS
from fastebm_neuro.data.labels import normalize_label
from fastebm_neuro.data.region_names import parse_region_header
from fastebm_neuro.exceptions import (
    InputError,
    MissingInputError,
    format_option,
    format_suggestion,
)
from fastebm_neuro.io.tables.files import read_text


def read_region_list(file_name: str, atlas: Atlas) -> set[str]:
    """Return the regions in a file that has one on each line, in any known spelling."""
    path = Path(file_name)
    if not path.is_file():
        raise MissingInputError(
            f"{format_option('regions')} takes {', '.join(REGION_SETS)} or a file, and "
            f"{file_name} is neither."
        )
    regions = set()
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        name = re.split(r"[\t,;#]", line)[0].strip(' "')
        if parsed := parse_region_header(name, atlas):
            regions.add(parsed.region)
        elif normalize_label(name) not in ("", "name", "region", "regions"):
            suggestion = format_suggestion(name, atlas.base_parcels.index)
            example = atlas.base_parcels.index[4 % len(atlas.cortex)]
            raise InputError(
                f"{path.name}, line {line_number}: {name[:40]!r} is not a region{suggestion}. "
                f"Write one region on each line, such as {example}."
            )
    return regions
