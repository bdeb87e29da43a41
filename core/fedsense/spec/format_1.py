"""Format 1 of specs and of exported models, which has fewer keys than their records now have.

It is still written with exactly its own keys, since peers sign under a hash of the spec, and since
the release that made a task must be able to read it.
"""

from typing import Any

# For each table that has grown, by its path, the keys that it had. "*" stands for any name.
KEYS = {
    "settings.data": (
        "format time step features target group window horizon stride transform max_gap "
        "image_size min_windows reference_rows shared_rows ranges labels categories calendar "
        "units totals read"
    ),
    "settings.data.read": (
        "columns units counters time time_unit date_order time_zone hold decimal missing "
        "unreadable growing encoding header_row sheet long_form where"
    ),
    "data_schema": "shape inputs target labels categories summary",
    "data_schema.inputs": "centre spread",
    "data_schema.target": "centre spread",
    "data_schema.summary": "columns",
    "data_schema.summary.columns.*": "low median high unchanged",
}


def without_later_keys(record: dict[str, Any]) -> dict[str, Any]:
    for path, keys in KEYS.items():
        record = _kept(record, path.split("."), keys.split())
    return record


def refuse_later_keys(record: dict[str, Any]) -> None:
    if without_later_keys(record) != record:
        raise ValueError("it says that it has format 1, and holds keys of a later format")


def _kept(table: Any, path: list[str], keys: list[str]) -> Any:
    if not isinstance(table, dict):
        return table
    if not path:
        return {key: value for key, value in table.items() if key in keys}
    return {
        key: _kept(value, path[1:], keys) if path[0] in (key, "*") else value
        for key, value in table.items()
    }
