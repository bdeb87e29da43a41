"""The form's fields for what each column of numbers is, and for its bounds."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

from fedsense.data.inspection import ColumnReport, Inspection
from fedsense.data.quantities.inference import SUMMED, infer_quantity
from fedsense.spec.data import ReadOptions
from fedsense.templates import Template
from fedsense.wire.records import InvalidRecordError

_MOST_COLUMNS = 100
_NO_BOUND = "none"

TITLES = {
    "level": "A level",
    "amount": "An amount",
    "counter": "A running total",
    "angle": "An angle",
    "category": "A category",
}


class ColumnFields(NamedTuple):
    name: str
    # What it is taken for if its field is left blank.
    inferred: str

    @property
    def keys(self) -> list[str]:
        return [f"{field}:{self.name}" for field in ("quantity", "min", "max")]

    @property
    def options(self) -> list[tuple[str, str]]:
        return [("", f"{TITLES[self.inferred]} (inferred)"), *TITLES.items()]


def column_fields(found: Inspection | None, template: Template) -> list[ColumnFields]:
    stated = template.settings.get("data.quantities", {})
    numbers = [column for column in found.columns if column.type == "number"] if found else []
    return [
        ColumnFields(it.name, stated.get(it.name) or _inferred(it))
        for it in numbers[:_MOST_COLUMNS]
    ]


def _inferred(column: ColumnReport) -> str:
    """The reader asks about a running total only where it would otherwise add its readings up."""
    by_name = infer_quantity(column.name, column.unit)
    return (
        by_name
        if (by_name, column.quantity) == ("level", "counter")
        else column.quantity or by_name
    )


def current_answers(read: ReadOptions, typed: dict[str, str], used: Collection[str]) -> ReadOptions:
    """Without those about columns that are no longer used. The form corrects the others."""
    kept = {
        option: {name: answer for name, answer in getattr(read, option).items() if name in used}
        for option in ("units", "gaps", "quantities")
    }
    for name in kept["quantities"]:
        if (chosen := typed.get(ColumnFields(name, "").keys[0])) in SUMMED:
            kept["quantities"][name] = chosen
    return read.model_copy(update=kept)


def typed_settings(
    typed: dict[str, str], template: Template, used: Collection[str]
) -> dict[str, Any]:
    """The operator's choices over the template's, for the columns that are used."""
    stated, bounded = (template.settings.get(f"data.{key}", {}) for key in ("quantities", "bounds"))
    quantities, bounds = {}, {}
    for name in used:
        chosen, *ends = ColumnFields(name, "").keys
        if quantity := typed.get(chosen) or stated.get(name):
            quantities[name] = quantity
        if any(map(typed.get, ends)):
            bounds[name] = _bounds(typed, *ends)
        elif name in bounded and not typed.get(chosen):
            bounds[name] = bounded[name]
    return {"data.quantities": quantities, "data.bounds": bounds}


def _bounds(typed: dict[str, str], *keys: str) -> list[float]:
    ends = []
    for key, endless in zip(keys, (-math.inf, math.inf), strict=True):
        text = typed.get(key) or _NO_BOUND
        try:
            ends.append(endless if text.lower() == _NO_BOUND else float(text))
        except ValueError:
            raise InvalidRecordError("task", {key: f"give a number, or {_NO_BOUND}"}) from None
    if not ends[0] < ends[1]:
        raise InvalidRecordError("task", {keys[1]: "this must be above the least"})
    return ends
