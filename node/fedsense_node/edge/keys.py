"""An edge's identity. It is of the same kind as an auditor's, since it too gets tasks' keys."""

from pathlib import Path

from fedsense.files import read_or_create
from fedsense_auditor.keys import KeyFile


def edge_key(folder: Path) -> KeyFile:
    """Made on first use."""
    read_or_create(folder / "edge.key", lambda: KeyFile.for_new_auditor().to_bytes())
    return KeyFile.read(folder / "edge.key")
