"""What the trial must know about an operator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

from lab.api import Object
from lab.real.cluster import Cluster


@dataclass(frozen=True)
class Operator:
    name: str
    """Of its chart, its Helm release and its installation."""
    values: Object
    wrong_image: Object
    """Values to merge over `values`, for an upgrade that cannot succeed."""
    create_objects: Callable[[Cluster], list[str]]
    """Creates users' objects, and returns the paths of those that must outlive every upgrade."""
    exercise: Callable[[Cluster, str], None]
    """Gives the operator new work under an unused name, and checks that it is done."""

    @property
    def namespace(self) -> str:
        return f"{self.name}-system"
