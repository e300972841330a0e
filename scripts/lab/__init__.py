"""Throw-away Kubernetes control planes, and the demo, benchmark and trials that run on them."""


class LabError(Exception):
    """A failure whose message is all that the user needs, so it prints no traceback."""
