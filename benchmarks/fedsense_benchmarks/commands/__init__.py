"""The subcommands of `fedsense bench`."""

from fedsense_benchmarks.commands import (
    codecs,
    data,
    devices,
    filters,
    grid,
    groups,
    incentives,
    methods,
    pages,
    privacy,
    rules,
    services,
    topologies,
)

_TOPICS = (
    codecs,
    data,
    incentives,
    devices,
    filters,
    grid,
    groups,
    methods,
    pages,
    privacy,
    rules,
    services,
    topologies,
)


COMMANDS = {command.name: command for topic in _TOPICS for command in topic.COMMANDS}
