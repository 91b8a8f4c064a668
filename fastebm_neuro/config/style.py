"""The subset of `Settings` that a single figure takes."""

from dataclasses import dataclass, fields

from fastebm_neuro.config.settings import Settings


@dataclass(frozen=True)
class Style:
    """The options that a single figure takes."""

    views: tuple[str, ...]
    coloring: str
    colormap: str
    flat: bool
    width: str

    @classmethod
    def from_settings(cls, settings: Settings) -> "Style":
        return cls(**{name: getattr(settings, name) for name in STYLE_OPTIONS})


STYLE_OPTIONS = [option.name for option in fields(Style)]
