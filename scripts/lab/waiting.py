"""Waiting for conditions that nothing announces, such as a server that has begun to answer."""

from __future__ import annotations

import time
from typing import Callable

from lab import LabError


def poll(
    what: str, condition: Callable[[], bool], timeout: float = 120, interval: float = 0.05
) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise LabError(f"timed out after {timeout:g} s waiting for {what}")
        time.sleep(interval)
