"""Cells drawn in the Web Mercator projection, so that map tiles can lie beneath them."""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

from fedsense.rules.selection.cells import Region, corners

WIDTH, HEIGHT = 960, 560

_TILE = 256
_MARGIN = 1.08
_FARTHEST_LATITUDE = 85.0
_EQUATOR_KM = 40_075


class Tile(NamedTuple):
    url: str
    x: float
    y: float
    size: float


class Map:
    """Fitted to the cells and the region. On the way, the world is a square with sides of 1."""

    def __init__(self, cells: Collection[int], region: Region | None) -> None:
        places = [corner for cell in cells for corner in corners(cell)] + _outline(region)
        # Longitudes are taken on the side of the date line that keeps the map whole.
        self._meridian = _middle(region) if region else places[0][1]
        xs, ys = zip(*(self._world(*place) for place in places), strict=True)
        self._scale = min(WIDTH / (max(xs) - min(xs)), HEIGHT / max(max(ys) - min(ys), 1e-6))
        self._scale /= _MARGIN
        self._left = (min(xs) + max(xs) - WIDTH / self._scale) / 2
        self._top = (min(ys) + max(ys) - HEIGHT / self._scale) / 2
        self._latitude = sum(latitude for latitude, _ in places) / len(places)
        self.region = self._polygon(_outline(region))

    def outline(self, cell: int) -> str:
        return self._polygon(corners(cell))

    def centre(self, cell: int) -> tuple[float, float]:
        xs, ys = zip(*(self._point(*corner) for corner in corners(cell)), strict=True)
        return round(sum(xs) / len(xs), 1), round(sum(ys) / len(ys), 1)

    def ruler(self) -> tuple[float, float]:
        """A round number of kilometres, and their length on the map."""
        km_per_unit = _EQUATOR_KM * math.cos(math.radians(self._latitude)) / self._scale
        km = 10.0 ** math.floor(math.log10(km_per_unit * WIDTH / 3))
        return km, round(km / km_per_unit, 1)

    def tiles(self, template: str) -> Iterator[Tile]:
        zoom = max(round(math.log2(self._scale / _TILE)), 0)
        count = 2**zoom
        size = self._scale / count
        left, top = self._left * count, self._top * count
        for y in range(max(math.floor(top), 0), min(math.ceil(top + HEIGHT / size), count)):
            for x in range(math.floor(left), math.ceil(left + WIDTH / size)):
                url = template.replace("{z}", str(zoom)).replace("{y}", str(y))
                url = url.replace("{x}", str(x % count))
                yield Tile(url, (x - left) * size, (y - top) * size, size)

    def _polygon(self, places: list[tuple[float, float]]) -> str:
        return " ".join("{:.1f},{:.1f}".format(*self._point(*place)) for place in places)

    def _point(self, latitude: float, longitude: float) -> tuple[float, float]:
        x, y = self._world(latitude, longitude)
        return (x - self._left) * self._scale, (y - self._top) * self._scale

    def _world(self, latitude: float, longitude: float) -> tuple[float, float]:
        longitude -= 360 * round((longitude - self._meridian) / 360)
        latitude = min(max(latitude, -_FARTHEST_LATITUDE), _FARTHEST_LATITUDE)
        stretched = math.asinh(math.tan(math.radians(latitude)))
        return (longitude + 180) / 360, (1 - stretched / math.pi) / 2


def _middle(region: Region) -> float:
    return (region.west + region.east + 360 * (region.west > region.east)) / 2


def _outline(region: Region | None) -> list[tuple[float, float]]:
    if region is None:
        return []
    south, west, north, east = region
    return [(south, west), (south, east), (north, east), (north, west)]
