"""Photographs with their objects, laid out as YOLO's tools write them.

`images/a.jpg` has its boxes in `labels/a.txt` (or in `a.txt` beside it), a line for each: class
number, centre, width and height, in shares of the image. A `data.yaml` names the classes.
"""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples, Origin
from fedsense.data.files.unpacking import unzipped
from fedsense.data.loading import Request
from fedsense.data.yolo_labels import class_names, label_file, read_objects
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.threads import parallel_map
from fedsense.wire.records import Record

# The category that holds the names of the classes.
CLASS = "class"
# Each image has this many rows of class and corners. Those it does not need have no class.
MOST_OBJECTS = 300
NO_OBJECT = -1.0
# The grey beside an image that is not square.
PADDING = 114

# As from `train/images`.
_LEVELS_ABOVE = 2
_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP", ".webp": "WEBP"}


@dataclass(frozen=True, eq=False)
class Photographs:
    """Each is scaled to fit a square, from its top left. Corners are in shares of that square."""

    names: NDArray[np.str_]
    # Width and height in the file.
    sizes: NDArray[np.int64]
    pixels: NDArray[np.uint8]
    objects: NDArray[np.float32]
    classes: tuple[str, ...]

    def split(self, test_share: float) -> tuple[Self, Self]:
        cut = len(self.names) - round(len(self.names) * test_share)
        return self._part(slice(cut)), self._part(slice(cut, None))

    def examples(self, *, with_targets: bool) -> Examples:
        count, side = self.pixels.shape[:2]
        places = {"image": self.names, "width": self.sizes[:, 0], "height": self.sizes[:, 1]}
        rows: NDArray[Any] = self.pixels.reshape(count * side, 3 * side)
        return Examples(
            readings=rows,
            starts=np.arange(count, dtype=np.int64) * side,
            window=side,
            targets=self.objects,
            categories={CLASS: self.classes},
            origin=None if with_targets else Origin(groups=places),
        )

    def _part(self, span: slice) -> Self:
        arrays = ("names", "sizes", "pixels", "objects")
        return replace(self, **{name: getattr(self, name)[span] for name in arrays})


class YoloReader(Record):
    def read(self, request: Request) -> Photographs:
        if not (request.path.is_file() and request.path.suffix.lower() == ".zip"):
            return _photographs(request)
        with unzipped(request.path) as folder:
            try:
                return _photographs(replace(request, path=folder), above=0)
            except BadInputError as error:
                raise BadInputError(str(error).replace(str(folder), str(request.path))) from None


def _photographs(request: Request, above: int = _LEVELS_ABOVE) -> Photographs:
    """A data.yaml counts from up to `above` folders above the one that was named."""
    root, side = request.path, request.data.image_size
    paths = _images(root, request.options.sheet)
    LIMITS.enforce("data_bytes", len(paths) * 3 * side**2, f"{root}, decoded,")
    folder = root if root.is_dir() else root.parent
    top = [folder.resolve(), *folder.resolve().parents[:above]][-1]
    names_for = cache(partial(class_names, top=top))
    classes = (request.categories or {}).get(CLASS) or request.data.labels
    if not (classes := classes or names_for(paths[0].parent) or ()):
        raise BadInputError(f"{root} has no data.yaml to name its classes: give data.labels")

    objects = np.full((len(paths), MOST_OBJECTS, 5), NO_OBJECT, np.float32)
    try:
        _fill(objects, root, paths, [names_for(path.parent) or classes for path in paths], classes)
    except BadInputError:
        if request.with_targets:
            raise
        objects[:] = np.nan

    pixels = np.full((len(paths), side, side, 3), PADDING, np.uint8)
    sizes = np.array(
        parallel_map(lambda at: _decode(paths[at], pixels[at]), range(len(paths)), worthwhile=True)
    )
    objects[..., 1:] *= np.tile(sizes / sizes.max(axis=1, keepdims=True), 2)[:, None]
    names = np.array([path.relative_to(folder).as_posix() for path in paths])
    return Photographs(names, sizes, pixels, objects, classes)


def _images(root: Path, pattern: str | None) -> list[Path]:
    if not root.exists():
        raise BadInputError(f"cannot read {root}: there is no such file or folder")
    found = sorted(root.rglob("*")) if root.is_dir() else [root]
    paths = [
        path
        for path in found
        if path.suffix.lower() in _FORMATS
        and not any(part.startswith(".") for part in path.relative_to(root).parts)
        and fnmatchcase(path.name, pattern or "*")
        and path.is_file()
    ]
    if not paths:
        named = f" named {pattern}" if pattern else ""
        raise BadInputError(f"{root} holds no JPEG, PNG, BMP or WebP image{named}")
    return paths


def _fill(
    objects: NDArray[np.float32],
    root: Path,
    paths: list[Path],
    own_classes: list[tuple[str, ...]],
    classes: tuple[str, ...],
) -> None:
    """An image without a label file shows no object, as long as some image has one."""
    files = [label_file(path) for path in paths]
    if not any(files):
        raise BadInputError(
            f"{root} has no labels: the boxes of images/a.jpg belong in labels/a.txt, or in a.txt "
            "beside it"
        )
    # People number their classes as they please, and may have more than the task asks for.
    places = {name.casefold(): at for at, name in enumerate(classes)}
    numbers = {
        own: np.array([places.get(name.casefold(), NO_OBJECT) for name in own])
        for own in set(own_classes)
    }
    if any((each == NO_OBJECT).all() for each in numbers.values()):
        raise BadInputError(
            f"a data.yaml of {root} names none of the task's classes: {', '.join(classes[:20])}"
        )
    for rows, file, own in zip(objects, files, own_classes, strict=True):
        if file:
            found = read_objects(file, len(own))
            found[:, 0] = numbers[own][found[:, 0].astype(np.int64)]
            found = found[found[:, 0] != NO_OBJECT]
            if len(found) > MOST_OBJECTS:
                raise BadInputError(f"{file} has more than {MOST_OBJECTS} objects")
            rows[: len(found)] = found


def _decode(path: Path, square: NDArray[np.uint8]) -> tuple[int, int]:
    """Draws the image, upright, into the square. Returns its own width and height."""
    try:
        from PIL import ExifTags, Image, ImageOps
    except ImportError:
        raise BadInputError('reading photographs needs: pip install "fedsense[detect]"') from None
    side = len(square)
    try:
        with Image.open(path, formats=sorted(set(_FORMATS.values()))) as file:
            width, height = file.size
            LIMITS.enforce("data_bytes", 4 * width * height, f"{path}, decoded,")
            if file.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
                width, height = height, width
            # A large JPEG decodes several times faster at a fraction of its size.
            file.draft("RGB", (side, side))
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            across, down = (max(round(side * n / max(width, height)), 1) for n in (width, height))
            fitted = image.convert("RGB").resize((across, down), Image.Resampling.BILINEAR)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise BadInputError(f"{path} is not a whole image: {error}") from None
    square[:down, :across] = np.asarray(fitted)
    return width, height
