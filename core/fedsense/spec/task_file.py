"""The TOML file in which an operator describes a task."""

import os
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.spec.settings import TaskSettings

_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""


@dataclass(frozen=True)
class TaskFile:
    """The published settings, and the parts of the file that stay on this machine."""

    settings: TaskSettings
    folder: Path
    reference: Path | None
    fleet: dict[str, Any]
    study: dict[str, Any] = field(default_factory=dict)
    shared: Path | None = None
    pretrained: Path | None = None


def read_task_file(path: Path, overrides: Iterable[str] = ()) -> TaskFile:
    """`overrides` are `KEY=VALUE` with a dotted key and a TOML value."""
    try:
        LIMITS.enforce("document_bytes", path.stat().st_size, str(path))
        table = _parse(path.read_text(encoding="utf-8-sig"), str(path))
    except OSError as error:
        raise BadInputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise BadInputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    for override in overrides:
        _merge(table, _parse(override, f'--set {override[:80]} (text needs quotes: KEY="text")'))

    table.pop("template", None)
    fleet, study = table.pop("fleet", {}), table.pop("study", {})
    if not type(fleet) is type(study) is dict:
        raise BadInputError(f"{path}: fleet and study must be tables")

    def take_path(within: str, key: str) -> Path | None:
        inner = table.get(within)
        given = inner.pop(key, None) if isinstance(inner, dict) else None
        if not isinstance(given, str | None):
            raise BadInputError(f"{path}: {within}.{key} must be a path")
        return path.parent / os.path.expanduser(given) if given else None  # noqa: PTH111 (Path's raises)

    reference, shared = take_path("data", "reference"), take_path("data", "shared")
    pretrained = take_path("model", "pretrained")
    settings = TaskSettings.parse(table, str(path))
    return TaskFile(settings, path.parent, reference, fleet, study, shared, pretrained)


def _parse(text: str, source: str) -> dict[str, Any]:
    # tomllib's time grows with the square of the number of parts in a key.
    if re.search(rf"(?m)(?:^|[{{,])[ \t\[]*+(?:{_KEY_PART}){{{LIMITS.document_depth}}}", text):
        raise LIMITS.too_deep(source)
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        raise BadInputError(f"{source} is not valid TOML: {error}{_line(text, error)}") from None
    except RecursionError:
        raise LIMITS.too_deep(source) from None
    LIMITS.enforce_depth(table, source)
    return table


def _line(text: str, error: ValueError) -> str:
    """The line at fault, with any character spelled out that a web page may have slipped in."""
    number = re.search(r"at line (\d+)", str(error))
    if number is None:
        return ""
    line = text.split("\n")[int(number[1]) - 1][:120]
    hint = ". Write a path with / for \\" if "\\" in line else ""
    return f": {line.encode('ascii', 'namereplace').decode()}{hint}"


def _merge(table: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        elif isinstance(value, dict) and isinstance(table.get(key), str):
            # An option for a method that the file picks by its name alone.
            table[key] = {"name": table[key]} | value
        else:
            table[key] = value
