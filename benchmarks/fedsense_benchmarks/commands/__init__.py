"""The subcommands of `fedsense bench`. Each module here lists its own in `COMMANDS`."""

import pkgutil

COMMANDS = {
    command.name: command
    for topic in pkgutil.iter_modules(__path__, f"{__name__}.")
    for command in pkgutil.resolve_name(f"{topic.name}:COMMANDS")
}
