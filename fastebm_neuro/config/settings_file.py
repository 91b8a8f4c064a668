"""Read and write settings as TOML: the format of --config, and of a run's logs/settings.toml."""

import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from fastebm_neuro.config.settings import OPTION_SPECS, REGION_SETS, Settings
from fastebm_neuro.exceptions import MissingInputError, UsageError, format_suggestion

MAX_FILE_MB = 4
NONE_KEYWORD = "none"  # TOML has no null


def load_settings(path: str | Path) -> Settings:
    """Read a settings file.

    Parameters
    ----------
    path
        A TOML file whose keys are the command's options. Relative paths in it are resolved
        against its directory.

    Returns
    -------
    Settings
        With the default for each option that the file omits.
    """
    path = Path(path)
    try:
        if path.stat().st_size > MAX_FILE_MB * 2**20:
            raise UsageError(f"it is over {MAX_FILE_MB} MB, too large for settings.")
        settings = _parse_settings(path.read_text("utf-8-sig"))
        return Settings(**_resolve_paths(settings, path.parent))
    except OSError as error:
        raise MissingInputError(f"Cannot open {path}: {error.strerror}. Check the path.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}. Correct it.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def format_settings_toml(settings: Settings) -> str:
    """Return the TOML that `load_settings` reads back as `settings`, with absolute paths."""
    values = _resolve_paths(settings, Path())
    if settings.tolerance is None:  # the only option that accepts None but has another default
        values["tolerance"] = NONE_KEYWORD
    return tomli_w.dumps({name: value for name, value in values.items() if value is not None})


def _parse_settings(toml_text: str) -> Settings:
    values = {key.replace("-", "_"): value for key, value in tomllib.loads(toml_text).items()}
    for name, value in values.items():
        if name not in OPTION_SPECS:
            suggestion = format_suggestion(name, OPTION_SPECS)
            raise UsageError(f"{name} is not a setting{suggestion}. Remove it.")
        if value == NONE_KEYWORD and name == "tolerance":
            values[name] = None
        elif value == NONE_KEYWORD and OPTION_SPECS[name].is_emptied_by_none:
            values[name] = ()
    return Settings(**values)


def _resolve_paths(settings: Settings, base_directory: Path) -> dict[str, Any]:
    """Return every option's value by name, with paths resolved against `base_directory`."""

    def resolve_path(path: str) -> str:
        return path if path.lower() in REGION_SETS else str((base_directory / path).resolve())

    values = {}
    for name, spec in OPTION_SPECS.items():
        value = getattr(settings, name)
        if spec.is_path and value:
            value = tuple(map(resolve_path, value)) if spec.container else resolve_path(value)
        values[name] = value
    return values
