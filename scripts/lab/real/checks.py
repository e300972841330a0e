"""Stating what must hold, now or soon, and printing it once it does."""

from __future__ import annotations

import time
from typing import Callable

from lab import LabError
from lab.api import ApiError
from lab.waiting import poll

_START = time.monotonic()
_failures: list[str] = []


def step(title: str) -> None:
    print(f"\n== {title} ({time.monotonic() - _START:.0f}s)", flush=True)


def note(text: str) -> None:
    print(f"   {text}\n", end="", flush=True)  # One write, since threads share the output.


def expect(what: str, found: object, wanted: object) -> None:
    """The run is long, so it goes on after a failure, and `conclude` fails it."""
    if found == wanted:
        note(f"ok: {what}")
    else:
        _failures.append(f"{what}: expected {wanted!r}, found {found!r}")
        note(f"FAILED: {_failures[-1]}")


def conclude() -> None:
    if _failures:
        raise LabError("\n  ".join(["these checks have failed:", *_failures]))
    step("Passed")


def eventually(
    what: str, probe: Callable[[], object], wanted: object, timeout: float = 300
) -> None:
    """An API error counts as a wrong answer, since kinds and webhooks take a moment to serve."""
    found: object = None

    def holds() -> bool:
        nonlocal found
        try:
            found = probe()
        except ApiError as error:
            found = error
        return found == wanted

    start = time.monotonic()
    try:
        poll(what, holds, timeout, interval=0.5)
    except LabError as error:
        raise LabError(f"{error}: expected {wanted!r}, found {found!r}") from None
    note(f"ok: {what} ({time.monotonic() - start:.0f}s)")
