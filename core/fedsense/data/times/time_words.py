"""The words with which files write times, and name the columns that hold them."""

# Hours ahead of UTC. Those with several meanings, such as CST and IST, are not here.
ZONES: dict[str, float] = {
    "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1,
    "MESZ": 2, "EET": 2, "EEST": 3, "SAST": 2, "MSK": 3, "WIB": 7, "SGT": 8, "HKT": 8, "JST": 9,
    "KST": 9, "AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13,
    "BRT": -3, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "AKST": -9, "AKDT": -8, "HST": -10,
}  # fmt: skip

# For a zone with daylight saving: its abbreviations in winter and summer, and its names.
REGIONS = {
    "Europe/London": ("GMT", "BST", "UK time"),
    "Europe/Lisbon": ("WET", "WEST", "Western European Time"),
    "Europe/Brussels": ("CET", "CEST", "Central European Time"),
    "Europe/Berlin": ("MEZ", "MESZ"),
    "Europe/Helsinki": ("EET", "EEST", "Eastern European Time"),
    "America/New_York": ("EST", "EDT", "Eastern Time", "EPT"),
    "America/Chicago": ("CST", "CDT", "Central Time", "CPT"),
    "America/Denver": ("MST", "MDT", "Mountain Time", "MPT"),
    "America/Los_Angeles": ("PST", "PDT", "Pacific Time", "PPT"),
    "Australia/Sydney": ("AEST", "AEDT"),
    "Pacific/Auckland": ("NZST", "NZDT"),
}

# Before and after noon.
HALVES_OF_DAY = {
    "am": r"a\.? ?m|a|dop|vorm|v\.?m|f\.?m|de|ap|π\.?μ|öö|sa|pg|дп|ص|上午|凌晨|午前|오전|midnight",
    "pm": r"p\.? ?m|p|odp|nachm|n\.?m|e\.?m|du|ip|μ\.?μ|ös|ch|ptg|пп|م|下午|晚上|午後|오후|noon",
}

# In German, French, Spanish, Italian, Portuguese and Dutch, where they differ from English.
MONTHS = {
    "Jan": "januar|jänner|jän|janvier|janv|enero|ene|gennaio|gen|janeiro|januari",
    "Feb": "februar|février|févr|fév|febrero|febbraio|fevereiro|fev|februari",
    "Mar": "märz|mär|mrz|mars|marzo|março|maart|mrt",
    "Apr": "avril|avr|abril|abr|aprile",
    "May": "mai|mayo|maggio|mag|maio|mei",
    "Jun": "juni|juin|junio|giugno|giu|junho",
    "Jul": "juli|juillet|juil|julio|luglio|lug|julho",
    "Aug": "août|agosto|ago|augustus",
    "Sep": "sept|septembre|septiembre|settembre|setembro|set",
    "Oct": "oktober|okt|octobre|octubre|ottobre|ott|outubro|out",
    "Nov": "novembre|noviembre|novembro",
    "Dec": "dezember|dez|décembre|déc|diciembre|dicembre|dic|dezembro",
}

# Patterns of a date, as in "dd/mm/yyyy", "TT.MM.JJJJ" or "JJ/MM/AAAA".
_DAY, _MONTH, _YEAR = r"(?:dd?|tt|jj|gg|day)", r"(?:mm?|month)", r"(?:y{1,4}|j{2,4}|a{2,4}|year)"
DATE_ORDERS = {
    order: r"(?<![a-z])" + "[-/._ ]".join(fields) + "(?![a-z])"
    for order, fields in {
        "day-first": (_DAY, _MONTH, _YEAR),
        "month-first": (_MONTH, _DAY, _YEAR),
        "year-first": (_YEAR, _MONTH, _DAY),
    }.items()
}

# Whole names of the columns of a time in parts.
PARTS = {
    "year": ("year", "yr", "yyyy", "yy", "jahr", "année", "annee", "año", "ano", "anno", "年"),
    "month": ("month", "mo", "mon", "mm", "monat", "mois", "mes", "mês", "mese", "月"),
    "day": ("day", "dy", "dd", "tag", "jour", "día", "dia", "giorno", "日"),
    "day of year": ("doy", "dayofyear", "jday", "julianday", "yday"),
    "hour": (
        "hour", "hr", "hh", "he", "hourending", "hourbeginning", "hourofday", "stunde",
        "hh24", "heure", "hora", "ora", "uur", "godzina", "timme", "hodina", "时", "時",
    ),
    "minute": ("minute", "min", "mn", "mm", "mi", "minuto", "minuut", "分"),
    "second": ("second", "sec", "ss", "sekunde", "秒"),
}  # fmt: skip

# Whole names that say no more than "the time".
TIME_NAME = (
    r"(utc|local|unix|epoch|measured?|mess|sample)?(date|datum|time|datetime|timestamp|ts|t|dt"
    r"|epoch|zeit|yyyymmdd|millis|seconds|(time|seconds)?elapsed(time)?|unix)"
    r"(utc|local|unix|epoch|s|sec|seconds|[mun]s)?"
)
# Whole names of numbers that give the time within a day.
WITHIN_DAY = (
    r"(delivery|trading|operating|opr|start|local|utc)?(hours?|hr|time|(settlement)?period[eo]?"
    r"|interval|hhmm(ss)?|hrmn|hourminute|uhrzeit)(ending|utc|local|id|number)?"
)
# Parts of a name that suggest a time.
TIME_WORDS = (
    r"time|dat[eau]|zeit|fecha|hora|heure|\bora\b|tijd|\btid|czas|clock|hour|epoch|unix|utc|\bts\b"
    r"|yymm|aamm|jjmm|start|begin|from|\bend|interval|period|observ|measured|recorded|\bat$"
    r"|时间|時刻|日期|日時"
)
# Words for the end of a period, for what was done with a reading, and for something that happened
# during a row's period. The row's own time is preferred to each.
END_WORDS = {"end", "ending", "he", "to", "until", "bis", "ende", "fin", "stop"}
HANDLING_WORDS = {
    "created", "updated", "modified", "received", "uploaded", "inserted", "exported", "published",
    "issued", "downloaded", "processed", "server",
}  # fmt: skip
EVENT_WORDS = (
    r"\b(t?m(in|ax)(imum)?|tm[nx]|hi|high(est)?|lo|low(est)?|peak|gust|(sun|moon) ?(rise|set)|dawn"
    r"|dusk|duration|uptime|runtime|install\w*|calibrat\w*|last (rain|reset|boot|strike))(time)?\b"
)

# The days on which clocks start when nobody has set them.
UNSET_CLOCKS = (
    "1899-12-30", "1900-01-01", "1904-01-01", "1970-01-01", "1980-01-01", "1980-01-06",
    "2000-01-01", "2001-01-01",
)  # fmt: skip
