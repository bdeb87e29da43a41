"""H3 cells, as 64-bit indexes."""

from functools import lru_cache
from typing import NamedTuple

from h3.api import basic_int as h3

# About 5 km². A smaller cell would come close to an address.
FINEST = 7

_MICRODEGREES = 10**6
_FULL_CIRCLE = 360 * _MICRODEGREES


class Region(NamedTuple):
    """In degrees. Where west is above east, it crosses the date line."""

    south: float
    west: float
    north: float
    east: float


def cell_at(latitude: float, longitude: float, resolution: int) -> int:
    return int(h3.latlng_to_cell(latitude, longitude, resolution))


def is_cell(cell: int, resolution: int) -> bool:
    return bool(h3.is_valid_cell(cell) and h3.get_resolution(cell) == resolution)


def corners(cell: int) -> list[tuple[float, float]]:
    """Latitudes and longitudes."""
    return list(h3.cell_to_boundary(cell))


@lru_cache(maxsize=16_384)
def touches(cell: int, region: Region) -> bool:
    """Whether the box around the cell meets the region, so that nobody inside is left out.

    It goes by whole microdegrees, which are far coarser than any machine's rounding.
    """
    south, west, north, east = (round(degrees * _MICRODEGREES) for degrees in region)
    points = [[round(degrees * _MICRODEGREES) for degrees in corner] for corner in corners(cell)]
    latitudes = [latitude for latitude, _ in points]
    if max(latitudes) < south or min(latitudes) > north:
        return False
    # Eastwards from the region's west edge, with the cell's corners kept together.
    first, half = points[0][1], _FULL_CIRCLE // 2
    offsets = [(longitude - first + half) % _FULL_CIRCLE - half for _, longitude in points]
    start = (first + min(offsets) - west) % _FULL_CIRCLE
    width = east - west if east >= west else east - west + _FULL_CIRCLE
    return start <= width or start + max(offsets) - min(offsets) >= _FULL_CIRCLE


def cell_named(place: str, resolution: int) -> int | None:
    """From "LATITUDE, LONGITUDE", or from the index of a cell that is at least as fine."""
    try:
        if len(parts := place.replace(",", " ").split()) == 1:
            cell = int(place, 16)
            return int(h3.cell_to_parent(cell, resolution)) if h3.is_valid_cell(cell) else None
        latitude, longitude = map(float, parts)
    except (OverflowError, ValueError):
        return None
    on_earth = abs(latitude) <= 90 and abs(longitude) <= 180
    return cell_at(latitude, longitude, resolution) if on_earth else None


def area(resolution: int) -> float:
    """Of an average cell, in km²."""
    return float(h3.average_hexagon_area(resolution))


def cells_in(region: Region, resolution: int, most: int) -> set[int]:
    """All that touch the region, or none if they are more than `most`."""
    found, edge = set[int](), {cell_at(region.south, region.west, resolution)}
    while edge and len(found) <= most:
        found |= edge
        around = {each for cell in edge for each in h3.grid_disk(cell)} - found
        edge = {cell for cell in around if touches(cell, region)}
    return found if len(found) <= most else set()
