"""A progress bar for long work."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")
PATIENCE = 2.0


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, with a bar on a terminal or in a notebook once two seconds have passed."""
    start, remaining = time.monotonic(), iter(items)
    for done, item in enumerate(remaining, 1):
        yield item
        if sys.stderr is not None and time.monotonic() - start > PATIENCE:
            # Imported this late because most work is over before tqdm would have loaded.
            from tqdm import tqdm

            yield from tqdm(
                remaining,
                desc=label,
                initial=done,
                total=len(items) if isinstance(items, Sized) else total,
                leave=False,
                disable=False if "ipykernel" in sys.modules else None,
            )
