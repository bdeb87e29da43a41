"""Where a fleet's sites are, for a task that selects by coverage."""

from pathlib import Path

from fedsense.data.files.table import Table
from fedsense.rules.selection import SELECTORS
from fedsense.rules.selection.cells import cell_at
from fedsense.rules.selection.coverage import Coverage
from fedsense.spec.settings import TaskSettings
from fedsense_lab.devices import Device

_COLUMNS = (("lat", "lon"), ("lat", "lng"), ("latitude", "longitude"))


def located(device: Device, path: Path, settings: TaskSettings) -> Device:
    """Gives a device without a cell the one of its file's coordinates, if the file has any."""
    # Only coverage asks for a cell, and its option says how large one is.
    selector = SELECTORS.pick(settings.selection)
    if not isinstance(selector, Coverage) or device.cell or settings.data.format != "table":
        return device
    table = Table(path, settings.data.read)
    for names in _COLUMNS:
        if all(map(table.has, names)):
            north, east = (table.numbers(table.lookup(name)).values.median() for name in names)
            if isinstance(north, float) and isinstance(east, float):
                cell = cell_at(north, east, selector.resolution)
                return device.model_copy(update={"cell": f"{cell:x}"})
    return device
