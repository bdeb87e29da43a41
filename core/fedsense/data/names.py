"""Names of columns, compared as people read them, and the units written in them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

from fedsense.data.unit_words import ALSO_WORDS, LABELS, QUANTITIES
from fedsense.data.units import dimension, folded, symbol

_LONGEST_NAME = 200
_BRACKETS = re.compile(r"\s*(?:\[([^\[\]]+)\]|\(((?:[^()]|\([^()]*\))+)\))")
# Weather stations run the unit into the name, as in "tempf" and "dailyrainin".
_RUN_IN = re.compile(
    r"(?:temp(?:erature|in|out|\d+)?|dewp(?:oin)?t|chill)([cf])$"
    r"|(?:rain|precip|barom(?:rel|abs)?)(in|mm)$|(mph|kmh|kph|kwh|hpa)$"
)
_PER_UNIT = re.compile(r"price|cost|tariff|preis|prix|intensity|[€$£]|\b(eur|usd|gbp)\b")
_MULTIPLIED = re.compile(r"(?i)(?:\bx|[*\u00d7]) ?10+\b|thousand|million|tenths|hundredths")
_TRACE = re.compile(
    r"(?i)(?<![\w.])(-\d+(?:\.\d+)?) ?(?:[=:]|[^\W\d]+) ?(?:(?:<|less than) ?0[.,]\d|(?:a )?trace)"
)


def key(name: str) -> str:
    """The same for "PM2.5" and "pm2_5", but not for "PM1.0" and "PM10"."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=\d)([\W_]+)(?=\d)|[\W_]+", lambda gap: "." if gap[1] else "", plain)


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", spaced).casefold())


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"column \d+", name) is not None


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str | None]:
    """The name without its brackets, and its unit, as in "Temp (°F) probe 2" or "power_kw".

    Last brackets that hold neither a known unit nor a label count as a unit, so that they lead to
    a question and are not passed over.
    """
    plain = unicodedata.normalize("NFKC", name[:_LONGEST_NAME].replace("º", "°")).strip()
    brackets = [match for match in _BRACKETS.finditer(plain) if match.start()]
    inside = [_without_labels(match[1] or match[2]) for match in brackets]
    bare = plain
    for match, text in reversed([*zip(brackets, inside, strict=True)]):
        # "PT08(CO) raw" keeps its brackets, which are part of what it is called.
        if match[1] or match.end() == len(bare) or dimension(text):
            bare = bare[: match.start()] + bare[match.end() :]
        else:
            inside.remove(text)
    head, comma, tail = bare.rpartition(", ")
    if comma and dimension(tail) and folded(tail) not in ALSO_WORDS:
        bare, inside = head, [tail, *inside]

    known = [text for text in inside if dimension(text) and not _is_label(text, bare)]
    unknown = [text for text in inside if text and not dimension(text)]
    # A single letter may be a phase or a probe, so anything else comes first.
    clear = [text for text in known if len(text) > 1 or not text.isalpha()]
    compound = [text for text in unknown if "/" in text]
    unit = next(iter([*clear, *compound, *_among_words(bare), *known, *unknown]), None)
    if unit and (times := _MULTIPLIED.search(plain)) and times[0] not in unit:
        unit = f"{unit} ({times[0]}?)"
    return bare if bare != plain else name, unit


def unit_in_name(name: str, others: Iterable[str] = ()) -> str | None:
    """Among `others` such as "Probe (B)", the letters of "Probe (A)" and "Probe (C)" are labels."""
    bare, unit = split_unit(name)
    lettered = unit and len(unit) == 1 and unit.isalpha()
    if lettered and any(name.replace(f"({unit})", "(B)") == other != name for other in others):
        return split_unit(bare)[1]
    return unit


def may_be_in(name: str, unit: str) -> bool:
    """Whether a name leaves room for a known unit that is written elsewhere."""
    measured, told = dimension(unit), _told_by(name)
    return bool(measured) and not split_unit(name)[1] and (measured in told or not told)


def legend_of(name: str, preamble: str) -> str:
    """What a line above the header says of one column, as in "HH = hour (UT)"."""
    own = rf'(?im)^[#"\s]{{0,9}}{re.escape(name)}"?[ \t]*[=:][ \t]*(.+)'
    return found[1].strip('",;\t ') if (found := re.search(own, preamble)) else ""


def trace_code(name: str, preamble: str) -> float | None:
    """The number that stands for too little to measure, as in "RH = rain (-1 for <0.05 mm)"."""
    found = _TRACE.search(legend_of(name, preamble)[:400])
    return float(found[1]) if found else None


def unit_in_preamble(name: str, preamble: str) -> str | None:
    """From a line above the header, such as "TG = Mean temperature (0.1 °C)" or "Unit: kWh"."""
    if line := legend_of(name, preamble):
        found = [line, *(_without_labels(m[1] or m[2]) for m in _BRACKETS.finditer(line[:400]))]
        if unit := next(filter(dimension, found), None):
            return unit
    general = (
        r'(?im)(?:^[#"\s]{0,9}(?:\w+ )?(?:units?|uom|einheit|unité)(?: of \w+)?[":=,;\t ]+'
        r'|\b(?:values|readings|temperatures|data) (?:are )?in )([^",;\t\n]{1,30})'
    )
    is_plain = key(name) in ("value", "reading", "wert", "valeur", "quantity")
    stated = [match[1].strip(". \r") for match in re.finditer(general, preamble)]
    fitting = [u for u in stated if (d := dimension(u)) and (is_plain or d in _told_by(name))]
    # A title may give the unit of each kind of column, as in "Temperature (F), rain (in)".
    titled = re.findall(r"([^\W\d]{1,20})[ ,]?\(([^()\n]{1,20})\)", preamble)
    kinds = {u for word, u in titled if dimension(u) in _told_by(word) & _told_by(name)}
    fitting = fitting or [*kinds]
    return fitting[0] if len(fitting) == 1 else None


def matches(wanted: str, names: list[str]) -> list[str]:
    """The names that are `wanted`: exactly, or else but for spelling, or else but for a unit."""
    bare, labels = key(split_unit(wanted)[0]), _labels(wanted)
    alike = (name for name in names if key(split_unit(name)[0]) == bare != "")
    return (
        [name for name in names if name == wanted]
        or [name for name in names if key(name) == key(wanted) != ""]
        # "Power (L1)" is not "Power (L2)".
        or [name for name in alike if not labels or _labels(name) in (set(), labels)]
    )


def _labels(name: str) -> set[str]:
    found = {match[1] or match[2] for match in _BRACKETS.finditer(name[:_LONGEST_NAME])}
    unit = split_unit(name)[1]
    return {
        key(text) for text in found if key(_without_labels(text)) != key(unit or "") or not unit
    }


def _without_labels(text: str) -> str:
    """The unit in "avg °F", "in kWh" or "kWh, net"."""
    parts = [p for p in re.split(r"[,;] ", text.strip()) if not re.fullmatch(LABELS, p, re.I)]
    rest = ", ".join(parts)
    trimmed = re.sub(rf"(?i)^(?:(?:.* )?in|en|min|{LABELS}) | (?:min|{LABELS})$", "", rest)
    return trimmed if dimension(trimmed) and not dimension(rest) else rest


def _told_by(name: str) -> set[str]:
    text = " ".join(words(name))
    return {kind for kind, pattern in QUANTITIES.items() if re.search(pattern, text)}


def _is_label(text: str, name: str) -> bool:
    """Nobody measures a voltage in amperes, a current in degrees or a temperature in minutes."""
    told = _told_by(name) & {"temperature", "voltage", "current", "percent", "pressure", "power"}
    return text in ("A", "C", "min") and bool(told) and dimension(text) not in told


def _among_words(name: str) -> Iterator[str]:
    """Units outside brackets. The longest spelling comes first, and then the last."""
    spaced = re.sub(r"(?<=[a-z]{3})(?=[A-Z])|(?<=[^\W_])(?=[°%])", " ", name)
    parts = re.findall(r"[^\s_,:;()]+", re.sub(r"(?<=[^\W\d]{2})[.-](?=[^\W\d])", " ", spaced))
    if _PER_UNIT.search(" ".join(parts).lower()):
        return
    if parts and "/" in parts[-1] and not symbol(parts[-1]):
        head, tail = parts[-1].split("/", 1)
        parts[-1:] = [parts[-1]] if symbol(head) and len(head) > 1 else [head, tail]
    for size in (3, 2, 1):
        for at in range(len(parts) - size, -1, -1):
            run, before, after = parts[at : at + size], parts[:at], parts[at + size :]
            if unit := _unit_of_run(run, before, after):
                yield unit
    if run_in := _RUN_IN.search(key(name)):
        yield _in_context(run_in[run_in.lastindex or 0], _told_by(name)) or run_in[0]


def _unit_of_run(run: list[str], before: list[str], after: list[str]) -> str | None:
    text = " ".join(run)
    spaced = len(run) == 1 or re.search(r"(?i)deg|°|per|hours?$|hg$|-\d", text)
    unit = (symbol(text) if spaced else None) or symbol("/".join(run))
    if unit is None or "per" in map(str.lower, before[-1:] + after[:1]):
        return None
    if len(run) == 1 and folded(text) in ALSO_WORDS and text != "°":
        is_label = re.fullmatch(r"(?i)phase|probe|sensor|channel|ch|zone", "".join(before[-1:]))
        told = _told_by(" ".join(before))
        # A "w" is for watts, unless it is the wind's third axis.
        if unit == "W" and "speed" not in told and (text == "W" or (before and not after)):
            return unit
        return None if after or is_label else _in_context(text, told)
    # "Soil 10 cm" is a depth, and a name that is only "mm" is more often a month.
    is_size = dimension(unit) in ("length", "mass") and not re.search(r"\D$", "".join(before))
    return None if is_size or dimension(unit) == "duration" else unit


def _in_context(spelling: str, told: set[str]) -> str | None:
    """Wind in "ms" is in metres a second, and pressure in "in" is in inches of mercury."""
    meant = {("ms", "speed"): "m/s", ("in", "pressure"): "inHg"}
    special = next(filter(None, (meant.get((spelling.lower(), kind)) for kind in told)), None)
    unit = special or symbol(spelling)
    return unit if folded(spelling) not in ALSO_WORDS or dimension(unit) in told else None
