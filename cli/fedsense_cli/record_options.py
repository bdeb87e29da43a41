"""The options that say where a task's record is: by default, with the home's platform."""

import functools
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import click

from fedsense_ops.record_location import RecordLocation


def checked_address(context: object, parameter: object, given: str | None) -> str | None:
    if given is not None and not re.fullmatch("0x[0-9a-fA-F]{40}", given):
        raise click.BadParameter("expected an address: 0x and 40 hexadecimal digits")
    return given and given.lower()


def _checked_url(context: object, parameter: object, given: str | None) -> str | None:
    try:
        parts = urlsplit(given or "")
        if given is None or (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        ):
            return given
    except ValueError:
        pass
    raise click.BadParameter("expected a URL, from http:// or https://")


def record_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass them as `where`."""

    @click.option("--url", help="Another platform than the home's.")
    @click.option("--rpc", metavar="URL", callback=_checked_url, help="Any node of the chain.")
    @click.option(
        "--ipfs",
        metavar="URL",
        callback=_checked_url,
        help="An IPFS gateway or a platform; or a node's API, ending in /api/v0, whose token goes "
        "in FEDSENSE_IPFS_TOKEN.",
    )
    @click.option(
        "--contract", metavar="ADDRESS", callback=checked_address, help="The ledger's address."
    )
    @functools.wraps(command)
    def with_where(**arguments: Any) -> None:
        where = RecordLocation(*(arguments.pop(name) for name in RecordLocation._fields))
        command(where=where, **arguments)

    return with_where
