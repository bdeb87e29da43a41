"""Patterns by which a column's name tells its quantity. They are matched against its words."""

RAIN = (
    r"(?:\b|ly|total|event|day|storm)rain|pr[eé]cip|prcp|niederschlag|\bregen(?:$|menge| mm)|pluie"
    r"|lluvia|chuva|pioggia|neerslag|nederb"
)
RATE = r"rate(?:in|mm)?\b|intensi|power"
# What else a device reports under the name of its main reading, as in "ENERGY.Voltage".
_BY_THE_WAY = (
    r"temp|press|volt|current$|factor|freq|batt(?:ery)?$|rssi|signal|quality|\bqc\b|flag|status"
    r"|\bcode\b|\btype\b|attribut|error|accuracy|\bstd|\bsd\d?\b|stdev|sigma|deviation|variance"
)

# Amounts, if their unit is a length or a duration, or they have none.
AMOUNT = (
    rf"(?:{RAIN}|snowfall|evapo(?:trans|ration)|^et[0o]?\b|sunshine|\b[eé]nerg(?:y|ie|ia)\b"
    r"|\bpulses\b|\btips\b|^steps$|step count|strikes|(?:gas|water) (?:consum|usage))"
    rf"(?!.*(?:{RATE}|{_BY_THE_WAY}|cover|share|\bratio|efficien|anomal))"
)
NOT_AMOUNT = (
    r"\bprob(?!e)|chance|depth|price|cost|\bis\b|raining|detect|precipitable|spectral|signal|band"
    r"|kinetic|since (?:last )?rain"
)
# Dimensions in which nearly every reading is an amount.
AMOUNT_DIMENSIONS = ("energy", "apparent energy", "reactive energy", "irradiation")
# A volume is an amount only beside one of these. Otherwise it may be what a tank holds.
USED = r"consum|usage|used|verbrauch|gas|water|wasser|meter|deliver|irrigat|flow"
# What a battery or a tank holds is a level, and what goes into it or out of it is an amount.
HELD = r"stored|capacity|remaining|available|\bsoc\b|state of|level(?! \d)"
STORE = r"storage|\bbatt|tank|reservoir"
MOVED = r"charg|\b(?:to|from|into|in$|out)\b|heater|consum|usage"
COUNTER = (
    r"total|cumul|accum|lifetime|meter|register|index|counter|odometer|z[aä]e?hler|today|daily"
    r"|since|to date|yearly|monthly|weekly"
)
# A sum over the time just past, such as "rain_1h" or "rain, last 24 hours", in seconds.
SPANS = {
    r"\b24 ?h|last day": 86_400,
    r"\b(?:1 ?h(?:r|our)?|60 ?min)\b|hourly|(?:last|past) hour": 3_600,
}

_MOVING = r"(?:wi?nd|gust|wave|swell|vent|vento|viento)"
ANGLE = (
    rf"{_MOVING} ?\w* ?(?:dir(?:n|ection)?(?![a-z])|deg|angle|bearing)"
    rf"|\bdir(?:n|e[cz]\w*n\w?)? (?:\w+ ){{0,2}}{_MOVING}"
    r"|windricht|\bwdir|\bm?wd(?:\d+m)?\b|\bdrct\b|\bvane\b|azimuth|heading|^bearing$|compass"
)
# Angles only if their unit is one.
MAYBE_ANGLE = r"dir|richtung|bearing|course|yaw|nacelle|orientation|^dd$|^wind$"
NOT_ANGLE = rf"{_BY_THE_WAY}|speed$|\brate\b|range|change|count|\b(?:sin|cos|[uvxyz])\b"
# Clockwise from north, in English, German, Dutch, and French, Spanish or Italian.
COMPASS = (
    "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW",
    "N NNO NO ONO O OSO SO SSO S SSW SW WSW W WNW NW NNW",
    "N NNO NO ONO O OZO ZO ZZO Z ZZW ZW WZW W WNW NW NNW",
    "N NNE NE ENE E ESE SE SSE S SSO SO OSO O ONO NO NNO",
)
NO_DIRECTION = ("CALM", "C", "CV", "VAR", "VRB", "VARIABLE")

TEMPERATURE = r"temp|ds18|probe|^t\d*$"
PERCENTAGE = r"humid|\brh\b|\bsoc\b|cloud cover"
NEVER_NEGATIVE = (
    rf"{RAIN}|snow|sunshine|wind ?speed|\bwspm?d?\b|gust|\bpm ?\d|\bco2\b|humid|\bcount\b|traffic"
    r"|vehicles|pedestrians|\blux\b|illuminance|generation|production|yield|irradia|\b[dg][hn]i\b"
    r"|\b(?:solar|pv)(?:$| ?(?:power|energy|output|rad))|consum|usage|verbrauch|\bimport"
)
NEVER_NEGATIVE_DIMENSIONS = ("irradiance", "irradiation", "illuminance", "rain rate")
# Whatever a reference shows, these may be negative at another place or time,
SIGNED = r"temp|dew|chill|\bnet\b|price|balance|change|delta|\bdiff(?!us)|anomal|offset|error"
# and so may these, unless the rest of the name rules it out.
MAYBE_SIGNED = r"grid|batter|reactive|flow|current$|accel|rotation|gyro"
