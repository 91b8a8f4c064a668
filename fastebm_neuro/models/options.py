"""Options of the ordering methods, with their defaults."""

from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The subset of `Settings` that the models read. `Settings` documents each field."""

    method: str = "fastebm"
    as_published: bool = False
    neighbors: int = 1
    template: str = "median"
    merge_correlated: bool = False
    correlation: float = 0.8
    draws: int = 1000
    tolerance: float | None = 0.25
    resamples: int = 200
    seed: int = 0
    n_jobs: int | None = None

    def to_settings_dict(self) -> dict[str, Any]:
        """Return the options that affect the result, as `model.settings` stores them."""
        return {name: value for name, value in asdict(self).items() if name != "n_jobs"}
