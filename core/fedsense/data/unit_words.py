"""The units that sensors report in, and the words that stand near them in a column's name."""

# For each dimension, its symbols and their other spellings, which are folded as in `units.py`.
UNITS: dict[str, dict[str, str]] = {
    "temperature": {
        "°C": "c oc celsius °celsius centigrade °centigrade",
        "°F": "f of fahrenheit °fahrenheit",
        "K": "°k kelvin",
    },
    "energy": {
        "Wh": "watthour whr", "kWh": "kilowatthour kwhr kwh/hh", "MWh": "megawatthour", "GWh": "",
        "mWh": "", "mwh": "", "J": "joule", "kJ": "", "MJ": "", "GJ": "", "kcal": "",
        "Btu": "", "kBtu": "", "therm": "",
    },
    "power": {
        "W": "watt", "kW": "kilowatt", "MW": "megawatt", "GW": "",
        "mW": "milliwatt", "mw": "",
    },
    "apparent energy": {"VAh": "", "kVAh": ""},
    "reactive energy": {"varh": "", "kvarh": ""},
    "apparent power": {"VA": "", "kVA": "", "MVA": ""},
    "reactive power": {"var": "", "kvar": "", "Mvar": ""},
    "voltage": {"V": "volt vac vdc vrms", "mV": "millivolt", "kV": ""},
    "current": {"A": "amp ampere", "mA": "milliamp"},
    "frequency": {"Hz": "hertz"},
    "volume": {
        "L": "litre liter ltr dm3", "m³": "cubicmetre cubicmeter cbm kl", "gal": "gallon",
        "mL": "ml", "ML": "megalitre", "ft³": "cf cuft cubicfeet", "CCF": "hcf",
        "cL": "centilitre centiliter", "dL": "decilitre deciliter", "hL": "hectolitre hectoliter",
    },
    "flow": {"L/s": "", "L/min": "lpm", "L/h": "", "m³/s": "", "m³/h": "", "gal/min": "gpm"},
    "length": {
        "mm": "millimetre millimeter l/m2 kg/m2",
        "cm": "centimetre centimeter", "in": 'inch inches "', "m": "metre meter",
        "ft": "feet", "km": "kilometre kilometer", "mi": "mile",
    },
    "rain rate": {"mm/h": "mm/hr mm/hour", "in/h": "in/hr in/hour inches/hour"},
    "speed": {
        "m/s": "mps m/sec meters/second metres/second",
        "km/h": "kph kmh kmph km/hr km/hour",
        "mph": "mi/h mp/h miles/hour", "knot": "kt kts kn", "ft/s": "",
    },
    "acceleration": {"m/s²": "m/s/s", "g": ""},
    "mass": {"kg": "", "lb": "lbs"},
    "angle": {"°": "°true °t °n", "rad": "radian"},
    "angular speed": {"rad/s": "", "°/s": "dps", "rpm": ""},
    "percent": {"%": "percent pct %rh rh% perc"},
    "concentration": {
        "µg/m³": "ugm3 micrograms/cubicmeter", "mg/m³": "mgm3", "g/m³": "",
        "ppm": "ppmv parts/million", "ppb": "ppbv parts/billion",
    },
    "pressure": {
        "hPa": "hectopascal mb mbar millibar", "Pa": "pascal", "kPa": "", "inHg": "",
        "mmHg": "", "bar": "", "psi": "", "atm": "",
    },
    "irradiance": {"W/m²": "wm2 watts/m2", "kW/m²": ""},
    "irradiation": {"Wh/m²": "", "kWh/m²": "", "MJ/m²": "", "kJ/m²": "", "J/m²": "", "J/cm²": ""},
    "illuminance": {"lx": "lux", "klx": "klux"},
    "sound": {"dB": "", "dBA": "db(a)"},
    "duration": {"s": "sec second", "ms": "millisecond", "min": "minute", "h": "hr hour"},
}  # fmt: skip

# Symbols that Pint lacks, or takes for something that no sensor here measures.
IN_PINT = {
    "°C": "degC", "°F": "degF", "°": "degree", "°/s": "degree/s", "%": "percent",
    "g": "standard_gravity", "ppb": "ppm/1000", "CCF": "100*ft^3", "kBtu": "1000*Btu",
    "VAh": "Wh", "kVAh": "kWh", "varh": "Wh", "kvarh": "kWh", "var": "W", "kvar": "kW",
    "Mvar": "MW",
}  # fmt: skip

# Without capitals, nothing tells milli from mega. These are never converted or offered.
UNCLEAR = ("mw", "mwh")

# What an amount becomes when it is spread over a time.
RATES = {
    "energy": "power", "volume": "flow", "length": "rain rate", "irradiation": "irradiance",
    "apparent energy": "apparent power", "reactive energy": "reactive power",
}  # fmt: skip

# Words in a name that tell its dimension.
QUANTITIES = {
    "temperature": r"temp|dew|chill|heat ?index|feels|^t\b",
    "energy": "energ|consum|usage|verbrauch|import|export|yield",
    "power": "power|leistung|puissance|poten[cz]",
    "voltage": "volt|spannung",
    "current": r"current$|\bamp|^i\b",
    "volume": "volume|water|gas",
    "length": "rain|precip|prcp|snow|niederschlag",
    "speed": "wind|gust|speed",
    "angle": "dir|angle|bearing|heading|azimuth",
    "percent": r"humid|\brh\b",
    "pressure": "press|baro",
}

# Spellings that are also ordinary words, letters or numbers. Outside brackets they are a unit only
# at the end of a name, and only where its other words tell the same dimension.
ALSO_WORDS = {
    *("c", "f", "k", "oc", "of", "a", "v", "j", "l", "m", "g", "s", "h", "in", "mi", "ma", "pa"),
    *("va", "var", "bar", "amp", "volt", "meter", "metre", "mile", "min", "minute", "hr", "hour"),
    *("sec", "second", "ms", "millisecond", "rad", "kt", "kn", "mb", "db", "cf", "ml", "kl"),
    *("atm", "vac", "perc", "°", "°t", "°n", "therm", "w", "cl", "dl", "hl"),
}

# Words in brackets that say which reading this is, and nothing about its unit.
LABELS = (
    r"#?\d+|\d+ ?(?:[cm]?m|ft|min|h|hr|s)|(?!m3)[a-z]\d|[bdexyz]|l\d-?[nl]\d?"
    r"|(?:phase|probe|ch|channel|sensor|line|zone|unit|meter|tariff) ?#?\w{1,2}"
    r"|avg|average|mean|minimum|max(?:imum)?|sum|tot|total|smp|std|inst|net|gross|raw|ac|dc"
    r"|in(?:door|side)s?|out(?:door|side)?s?|internal|external|actual|import|export|delivered"
    r"|received|per half hour|utc|local|lgr s/n.*|sen s/n.*|lbl:.*"
)
