"""Read and write model.json: readable JSON with a format version and a checksum."""

import hashlib
import json
import math
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from fastebm_neuro.exceptions import InputError, MissingInputError, OutputError
from fastebm_neuro.io.model_schema.migrations import VERSION, migrate_content
from fastebm_neuro.io.model_schema.schema import (
    ModelContent,
    deserialize_model,
    serialize_model,
)

FORMAT = "fastebm-neuro model"
MAX_FILE_BYTES = 256 << 20


def write_model(path: Path, model: ModelContent) -> None:
    """Write `model` to `path` atomically."""
    if not all(isinstance(name, str | int) for name in model.adjustment.features):
        raise InputError("To save a model, name its features with strings or integers.")
    software = f"fastebm-neuro {version('fastebm-neuro')}"
    header = {"format": FORMAT, "version": VERSION, "software": software}
    content = _to_json_types(header | serialize_model(model))
    text = _format_json(content | {"checksum": _compute_checksum(content)}) + "\n"
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        temporary_path.write_text(text, "utf-8")
        temporary_path.replace(path)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OutputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def read_model(path: Path) -> ModelContent:
    """Read a model of any format version. Raise InputError for a damaged file."""
    remedy = "Use an unchanged model.json from a group run."
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} is over {MAX_FILE_BYTES >> 20} MB, too large for a model. {remedy}"
            )
        data = path.read_bytes()
    except OSError as error:
        raise MissingInputError(f"Cannot open {path}: {error.strerror}. {remedy}") from None
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged or is not a model ({error}). {remedy}") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a fastebm-neuro model. {remedy}")
    if isinstance(content.get("version"), int) and content["version"] > VERSION:
        raise InputError(
            f"{path} has format version {content['version']}, and this release reads up to "
            f"{VERSION}. Upgrade fastebm-neuro."
        )
    if content.pop("checksum", None) != _compute_checksum(content):
        raise InputError(f"{path} is damaged: its content does not match its checksum. {remedy}")
    try:
        return deserialize_model(migrate_content(content))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). {remedy}") from None


def _to_json_types(value: Any) -> Any:
    """Convert arrays and tuples to lists, and numbers that are not finite to None."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind != "f" or np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _to_json_types(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_types(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _compute_checksum(content: dict[str, Any]) -> str:
    """Hash the parsed content, so that line endings and indentation do not matter."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _format_json(value: Any, indent: str = "") -> str:
    """Format as json.dumps with an indent does, but keep each list of scalars on one line."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        items = [f"{json.dumps(name)}: {_format_json(item, inner)}" for name, item in value.items()]
    elif isinstance(value, list) and value and isinstance(value[0], list | dict):
        items = [_format_json(item, inner) for item in value]
    else:
        return json.dumps(value)
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return f"{opening}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{closing}"
