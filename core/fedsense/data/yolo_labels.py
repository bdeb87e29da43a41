"""The text files of a YOLO data set: the objects of each image, and the names of the classes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS

# Labelling tools let a box reach a little past the edge.
_SLACK = 0.05


def label_file(image: Path) -> Path | None:
    parts = image.absolute().with_suffix(".txt").parts
    candidates = [Path(*parts)]
    if "images" in parts:
        last = len(parts) - 1 - parts[::-1].index("images")
        candidates.insert(0, Path(*parts[:last], "labels", *parts[last + 1 :]))
    spellings = (each for path in candidates for each in (path, path.with_suffix(".TXT")))
    return next((path for path in spellings if path.is_file()), None)


def read_objects(path: Path, classes: int) -> NDArray[np.float32]:
    """A row of class number and corners for each line. An outline counts as the box around it."""
    rows = []
    for number, line in enumerate(_text(path).splitlines(), 1):
        if line.strip():
            try:
                rows.append(_object(line, classes))
            except ValueError as error:
                raise BadInputError(f"{path}, line {number}: {error}") from None
    objects = np.array(list(dict.fromkeys(rows)), np.float32).reshape(-1, 5)
    objects[:, 1:] = objects[:, 1:].clip(0, 1)
    return objects[(objects[:, 3:] > objects[:, 1:3]).all(axis=1)]


def _object(line: str, classes: int) -> tuple[float, ...]:
    kind, *numbers = map(float, line.split())
    if len(numbers) < 4 or len(numbers) % 2:
        raise ValueError("expected a class, and then centre, width and height, or an outline")
    if not (kind.is_integer() and 0 <= kind < classes):
        raise ValueError(f"the class is {kind:g}, and the classes go from 0 to {classes - 1}")
    if not all(-_SLACK <= each <= 1 + _SLACK for each in numbers):
        raise ValueError("positions must be shares of the image, from 0 to 1, and not pixels")
    across, down = numbers[::2], numbers[1::2]
    if len(numbers) > 4:
        return kind, min(across), min(down), max(across), max(down)
    (x, width), (y, height) = across, down
    return kind, x - width / 2, y - height / 2, x + width / 2, y + height / 2


def class_names(folder: Path, top: Path) -> tuple[str, ...] | None:
    """From the nearest data.yaml, in the folder or in one above it as far as `top`."""
    folder = folder.resolve()
    folders = [each for each in (folder, *folder.parents) if each.is_relative_to(top)]
    path = next((each / "data.yaml" for each in folders if (each / "data.yaml").is_file()), None)
    if path is None:
        return None
    try:
        import yaml
    except ImportError:
        raise BadInputError(f'reading {path} needs: pip install "fedsense[detect]"') from None
    try:
        # Every value stays text, so a class may be called "no" or "1".
        document = yaml.load(_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInputError(f"{path} is not YAML: {' '.join(str(error).split())}") from None
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, dict):
        names = [names.get(str(at)) for at in range(len(names))]
    if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
        raise BadInputError(f"{path} needs `names`: a list of the classes, or a table from 0 up")
    return tuple(names)


def _text(path: Path) -> str:
    LIMITS.enforce("document_bytes", path.stat().st_size, str(path))
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise BadInputError(f"cannot read {path}: {error}") from None
