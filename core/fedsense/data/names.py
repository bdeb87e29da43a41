"""Names of columns, compared as people read them."""

import re
import unicodedata

_WITH_UNIT = [
    re.compile(r"(.+?)\s*\[([^\[\]]+)\](.*)"),
    re.compile(r"(.+?), (°[CF]|%)(.*)"),
    re.compile(r"(.+?)\s*\(([^()]+)\)()"),
]
_UNIT_SUFFIX = re.compile(r"(?:temp|dew).* (?:deg ?)?([cf])$| (k?wh?|hpa|mbar|inhg|mph|kmh|mm)$")


def key(name: str) -> str:
    """The same for "PM2.5" and "pm2_5", but not for "PM1.0" and "PM10"."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=\d)([\W_]+)(?=\d)|[\W_]+", lambda gap: "." if gap[1] else "", folded)


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", spaced).casefold())


def split_unit(name: str) -> tuple[str, str | None]:
    """The name and unit in "Power [kW]", "Power (kW)" or "Temp, °F"."""
    plain = unicodedata.normalize("NFKC", name[:200]).strip()
    for form in _WITH_UNIT:
        if match := form.fullmatch(plain):
            return match[1] + match[3], match[2].strip()
    return name, None


def unit_in_name(name: str) -> str | None:
    """Also one without brackets, as in "power_kw"."""
    suffix = _UNIT_SUFFIX.search(name[:200].lower().replace("_", " "))
    return split_unit(name)[1] or (suffix[1] or suffix[2] if suffix else None)


def matches(wanted: str, names: list[str]) -> list[str]:
    """The names that are `wanted`: exactly, or else but for spelling, or else but for a unit."""
    bare = key(split_unit(wanted)[0])
    return (
        [name for name in names if name == wanted]
        or [name for name in names if key(name) == key(wanted) != ""]
        or [name for name in names if key(split_unit(name)[0]) == bare != ""]
    )
