"""Progress bars for long loops."""

import logging
import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def track_progress(
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterable[Item]:
    """Show a bar after one second, if stderr is a terminal and the log level is INFO or lower."""
    if not (logging.getLogger(__name__).isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        return items
    from tqdm import tqdm

    return tqdm(items, description, total, leave=False, delay=1)
