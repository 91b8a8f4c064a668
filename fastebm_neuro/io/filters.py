"""Filter scans by participant, by session, or by the entities in a BIDS filter file."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fastebm_neuro.config.settings import Settings
from fastebm_neuro.data.labels import normalize_label, normalize_tracer
from fastebm_neuro.data.sessions import normalize_session
from fastebm_neuro.exceptions import NoMatchError, UsageError, format_option, format_truncated_list
from fastebm_neuro.io.identifiers import normalize_id
from fastebm_neuro.io.studies import adni
from fastebm_neuro.io.tables.files import read_json

ENTITY_KEYS = {
    "subject": "sub",
    "session": "ses",
    "tracer": "trc",
    "reconstruction": "rec",
    "acquisition": "acq",
    "segmentation": "seg",
    "description": "desc",
} | {name: name for name in ("task", "run", "space", "pvc", "suvr")}
IGNORED_QUERY_KEYS = ("datatype", "suffix", "extension")
LABEL_SETTINGS = {"sub": "participant_label", "ses": "session_label"}
_NORMALIZERS: dict[str, Callable[[str], str]] = {
    "sub": normalize_id,
    "ses": normalize_session,
    "trc": normalize_tracer,
    "run": lambda label: re.sub("^0+", "", label),
}


def list_filtered_entities(settings: Settings) -> list[str]:
    """Return those of "sub" and "ses" for which `settings` requests labels."""
    return [entity for entity, name in LABEL_SETTINGS.items() if getattr(settings, name)]


def match_labels(
    entity: str, labels: Sequence[Any], settings: Settings, input_name: str
) -> list[bool]:
    """Mark the `labels` of `entity` that `settings` requests. Each requested one must occur."""
    setting_name = LABEL_SETTINGS[entity]
    keys_by_label = {
        label: _normalize_entity(entity, label) for label in labels if isinstance(label, str)
    }
    available_keys = set(keys_by_label.values())
    requested = {
        _normalize_entity(entity, label): label for label in getattr(settings, setting_name)
    }
    if entity == "sub":
        requested = {
            _resolve_adni_alias(key, available_keys): label for key, label in requested.items()
        }
    if missing := [requested[key] for key in sorted(requested.keys() - available_keys)]:
        available = format_truncated_list(sorted(keys_by_label)) or "no such labels"
        raise NoMatchError(
            f"{input_name} has no scan for {format_option(setting_name)} "
            f"{format_truncated_list(missing)}. It has {available}."
        )
    return [keys_by_label.get(label) in requested for label in labels]


def read_entity_filter(file_name: str | None) -> Callable[[dict[str, str]], bool]:
    """Return a predicate on a file's entities, from JSON such as {"pet": {"run": [1, null]}}.

    The label "*" matches any label, and null matches a file without the entity.
    """
    content = read_json(Path(file_name), UsageError) if file_name else {}
    query = content.get("pet", content)
    if not isinstance(query, dict):
        raise UsageError(f'{file_name}: "pet" must hold entities, as in {{"pet": {{"run": 1}}}}.')
    allowed_labels: dict[str, set[str | None]] = {}
    for name, value in query.items():
        if name in IGNORED_QUERY_KEYS:
            continue
        entity = ENTITY_KEYS.get(name) or name
        if entity not in ENTITY_KEYS.values():
            raise UsageError(
                f'{file_name}: {name} is not an entity. Under "pet", use '
                f"{format_truncated_list(ENTITY_KEYS, 12)}."
            )
        labels = value if isinstance(value, list) else [value]
        allowed_labels[entity] = {
            label if label in (None, "*") else _normalize_entity(entity, label) for label in labels
        }

    def is_allowed(entities: dict[str, str]) -> bool:
        for entity, allowed in allowed_labels.items():
            if entity not in entities:
                is_match = None in allowed
            else:
                is_match = "*" in allowed or _normalize_entity(entity, entities[entity]) in allowed
            if not is_match:
                return False
        return True

    return is_allowed


def _normalize_entity(entity: str, label: object) -> str:
    return _NORMALIZERS.get(entity, normalize_label)(str(label))


def _resolve_adni_alias(key: str, available_keys: set[str]) -> str:
    """Map an RID to the one available PTID that contains it, or the reverse."""
    aliases = [
        available
        for available in available_keys
        if key == adni.extract_rid(available) or available == adni.extract_rid(key)
    ]
    return aliases[0] if key not in available_keys and len(aliases) == 1 else key
