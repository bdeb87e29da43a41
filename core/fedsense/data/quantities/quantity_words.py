"""Patterns by which a column's name tells its quantity. They are matched against its words."""

# Amounts, whatever their unit is, unless it is one of a rate.
AMOUNT = (
    r"(?<![gtd])rain|precip|prcp|snowfall|evapo|sunshine|niederschlag|\bregen\b|pluie|lluvia|chuva"
    r"|pioggia|neerslag|\benerg(?:y|ie|ia)\b|\bpulses\b|\btips\b"
)
# A volume is an amount only beside one of these. Otherwise it may be what a tank holds.
USED = r"consum|usage|used|verbrauch|gas|water|wasser|meter|deliver|irrigat|flow"
# Dimensions in which nearly every reading is an amount.
AMOUNT_DIMENSIONS = ("energy", "apparent energy", "reactive energy", "irradiation")
# These make a level of what would be an amount.
LEVEL = (
    r"rate\b|intensi|\bprob|chance|depth|level|stored|storage|capacity|remaining|available|\bsoc\b"
    r"|state of|batt(?:ery)?(?!.*charg)\b|tank|reservoir|price|cost|\btype\b|flag|status|\bcode\b"
    r"|\bis\b|raining|detect|precipitable|spectral|signal|band"
)
COUNTER = (
    r"total|cumul|accum|lifetime|meter|register|index|counter|odometer|z[aä]e?hler|today|daily"
    r"|since|to date|yearly|monthly|weekly"
)
# A sum over the time just past, such as "rain_1h" or "rain, last 24 hours", in seconds.
SPANS = {
    r"\b24 ?h|last day": 86_400,
    r"\b(?:1 ?h(?:r|our)?|60 ?min)\b|hourly|(?:last|past) hour": 3_600,
}

ANGLE = (
    r"wind ?\w* ?dir|direction \w* ?(?:wind|vent|viento|vento)|windricht|\bwdir|\bwd\b|\bdrct\b"
    r"|\bvane\b|azimuth|heading|^bearing$|wind bearing|compass"
)
# Angles only if their unit is one.
MAYBE_ANGLE = r"dir|richtung|bearing|course|yaw|nacelle|orientation|^dd$"
NOT_ANGLE = r"\bstd|\bsd\b|stdev|sigma|deviation|variance|error|accuracy|speed|\brate\b"
# Clockwise from north, in English and in German.
COMPASS = (
    "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW",
    "N NNO NO ONO O OSO SO SSO S SSW SW WSW W WNW NW NNW",
)
NO_DIRECTION = ("CALM", "C", "CV", "VAR", "VRB", "VARIABLE")

TEMPERATURE = r"temp|ds18|probe|^t\d*$"
PERCENTAGE = r"humid|\brh\b|\bsoc\b|cloud cover"
NEVER_NEGATIVE = (
    r"(?<![gtd])rain|precip|prcp|snow|sunshine|wind ?speed|\bwspm?d?\b|gust|\bpm ?\d|\bco2\b|humid"
    r"|\bcount\b|traffic|vehicles|pedestrians|\blux\b|illuminance|generation|production|yield"
)
# Whatever a reference shows, these may be negative at another place or time.
SIGNED = (
    r"temp|dew|chill|\bnet\b|grid|batter|price|balance|change|delta|diff|anomal|reactive|flow"
    r"|current|accel|rotation|gyro|offset|error"
)
