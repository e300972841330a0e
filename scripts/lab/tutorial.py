"""The commands of docs/tutorial.md as one script, so that CI can run them."""

from __future__ import annotations

import re

from lab.windlass import PROJECT

_BLOCK = re.compile(r"```sh\n(.*?)```", re.DOTALL)
_FAILS = re.compile(r"^(.*?) +# fails\b.*$", re.MULTILINE)


def script() -> str:
    """A line marked `# fails` must fail."""
    # The first block starts the cluster that this script runs on.
    blocks = _BLOCK.findall((PROJECT / "docs" / "tutorial.md").read_text())[1:]
    commands = _FAILS.sub(r"status=0; \1 || status=$?; test $status = 1", "".join(blocks))
    return f"set -ex\n{commands}"
