"""Names of columns, compared as people read them."""

import re
import unicodedata

_UNIT = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")


def key(name: str) -> str:
    """The same for "PM2.5" and "pm2_5", but not for "PM1.0" and "PM10"."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=\d)([\W_]+)(?=\d)|[\W_]+", lambda gap: "." if gap[1] else "", folded)


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", spaced).casefold())


def split_unit(name: str) -> tuple[str, str | None]:
    """ "Power [kW]" is ("Power", "kW")."""
    match = _UNIT.fullmatch(unicodedata.normalize("NFKC", name[:200]).strip())
    return (match[1], match[2].strip()) if match else (name, None)


def matches(wanted: str, names: list[str]) -> list[str]:
    """The names that are `wanted`: exactly, or else but for spelling, or else but for a unit."""
    bare = key(split_unit(wanted)[0])
    return (
        [name for name in names if name == wanted]
        or [name for name in names if key(name) == key(wanted) != ""]
        or [name for name in names if key(split_unit(name)[0]) == bare != ""]
    )
