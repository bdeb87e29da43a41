"""Benchmarks, each beside its peer or floor."""

import click

from fedsense_cli.commands.bench import (
    codecs,
    crowds,
    devices,
    filters,
    grid,
    groups,
    methods,
    pages,
    privacy,
    rules,
    services,
    tracks,
)
from fedsense_cli.options import Invocation, common

_TOPICS = (
    codecs,
    crowds,
    devices,
    filters,
    grid,
    groups,
    methods,
    pages,
    privacy,
    rules,
    services,
    tracks,
)


@click.group(commands=[command for topic in _TOPICS for command in topic.COMMANDS])
@common
def bench(invocation: Invocation) -> None:
    """Measure fedsense beside its peers."""
