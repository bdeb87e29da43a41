"""Amounts of the reward token, which are whole numbers of its smallest unit."""

# Six decimals keep every amount exact in JSON, JavaScript and SQL integers.
DECIMALS = 6
TOKEN: int = 10**DECIMALS


def format_amount(units: int) -> str:
    """An amount in tokens, to its last unit: 12_500_000 is "12.5"."""
    whole, fraction = divmod(units, TOKEN)
    return f"{whole:,}.{fraction:0{DECIMALS}}".rstrip("0").rstrip(".")
