"""The task files that an operator can start from. Each file in this folder is one."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from fedsense.errors import NotFoundError
from fedsense.wire.records import suggest

_PATHS = ("data.reference", "data.shared", "model.pretrained")


@dataclass(frozen=True)
class Template:
    text: str
    # These three are the file's `[template]` table. `needs` is the operator's reference data.
    title: str
    summary: str
    needs: str
    # What it would publish, by dotted key.
    settings: dict[str, Any]

    @property
    def kind(self) -> str:
        return str(self.settings["kind"])

    @property
    def forecasts(self) -> bool:
        return self.kind == "forecast"

    @property
    def tabular(self) -> bool:
        return bool(self.settings.get("data.format", "table") == "table")


@cache
def templates() -> dict[str, Template]:
    """By name, with the forecasts first."""
    found = {
        file.name.removesuffix(".toml"): _parse(file.read_text(encoding="utf-8"))
        for file in files(__name__).iterdir()
        if file.name.endswith(".toml")
    }
    return dict(sorted(found.items(), key=lambda each: (not each[1].forecasts, each[1].title)))


def template(name: str) -> Template:
    if name not in templates():
        raise NotFoundError(f"there is no template {name!r}{suggest(name, list(templates()))}")
    return templates()[name]


def _parse(text: str) -> Template:
    table = tomllib.loads(text)
    about = table.pop("template")
    table.pop("fleet", None)
    table.pop("study", None)
    settings = {key: value for key, value in _dotted(table) if key not in _PATHS}
    return Template(text, **about, settings=settings)


def _dotted(table: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """One level deep, since the names of columns below that may hold dots."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())
        else:
            yield key, value
