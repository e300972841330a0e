"""The folder of charts and images: NAME/NAME-VERSION.tgz twice, and NAME/*.tar."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from lab import LabError


@dataclass(frozen=True)
class Chart:
    version: str
    archive: Path


@dataclass(frozen=True)
class Files:
    old: Chart
    new: Chart
    images: list[Path]


def read(folder: Path, name: str) -> Files:
    charts = [
        Chart(match[1], path)
        for path in (folder / name).glob("*.tgz")
        if (match := re.fullmatch(rf"{name}-(\d+\.\d+\.\d+)\.tgz", path.name))
    ]
    images = sorted((folder / name).glob("*.tar"))
    if len(charts) != 2 or not images:
        raise LabError(
            f"{folder / name} must hold two charts named {name}-X.Y.Z.tgz and their images as"
            f" *.tar; it has {len(charts)} charts and {len(images)} images"
        )
    old, new = sorted(charts, key=lambda chart: [int(part) for part in chart.version.split(".")])
    return Files(old, new, images)
