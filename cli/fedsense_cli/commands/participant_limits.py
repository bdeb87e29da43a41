"""`fedsense participant limits` and `terms`."""

import functools
from collections.abc import Callable
from typing import Any

import click

from fedsense_cli.options import Invocation, common
from fedsense_cli.output import table

Command = Callable[..., None]


def _text_options(into: str, options: dict[str, tuple[str, str]]) -> Callable[[Command], Command]:
    """Options that reach the command as one dictionary of those that were given."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**arguments: Any) -> None:
            given = {name: arguments.pop(name) for name in options}
            texts = {
                name: "" if it == "none" else it for name, it in given.items() if it is not None
            }
            command(**arguments, **{into: texts})

        with_options: Command = gathered
        for name, (metavar, hint) in reversed(options.items()):
            flag = f"--{name.replace('_', '-')}"
            with_options = click.option(flag, metavar=metavar, help=hint)(with_options)
        return with_options

    return decorate


bid_options = _text_options(
    "terms",
    {
        "least_reward": ("TOKENS", "Pass any round that assures less."),
        "item": ("N", "Your choice, if the task has a menu."),
        "location": ("LAT,LON", "Your sensor's place, if the task covers a region."),
        "cost": ("TOKENS", "What a round costs you, if the task makes up for costs."),
        "watts": ("N", "This machine's power, if the task pays for energy."),
    },
)


@click.command()
@_text_options(
    "changes",
    {
        "hours": ("FROM-TO", "When to work, by this machine's clock, such as 22-6."),
        "cpu_percent": ("N", "Percent of a core."),
        "data_mb": ("N", "Megabytes a day, of models and updates."),
        "battery_percent": ("N", "Rest when unplugged and at or below this."),
    },
)
@common
def limits(invocation: Invocation, changes: dict[str, str]) -> None:
    """Show or set what all your tasks may take of this machine. "none" lifts a limit."""
    from fedsense_participant.home import Home
    from fedsense_participant.jobs.resource_limits import ResourceLimiter

    limiter = ResourceLimiter(Home(invocation.home).path)
    if changes:
        limiter.change(changes)
    kept = limiter.limits.model_dump(exclude={"format"})
    rows = [
        (name.replace("_", "-"), "none" if it is None else str(it)) for name, it in kept.items()
    ]
    invocation.result(kept | {"bytes_today": limiter.bytes_today()}, table(["Limit", ""], rows))


@click.command()
@click.argument("task", required=False)
@bid_options
@common
def terms(invocation: Invocation, task: str | None, terms: dict[str, str]) -> None:
    """Show or set your least reward, and what a task asks you to declare. "none" withdraws one."""
    from fedsense_participant.home import Home
    from fedsense_participant.rewards.bid import questions, read_bid, set_bid

    folder = Home(invocation.home).task(task)
    set_bid(folder, folder.offer.methods, terms)
    bid = read_bid(folder)
    rows = [
        (
            each.name.replace("_", "-"),
            dict(each.options or ()).get(each.answer, each.answer or "none"),
        )
        for each in questions(folder.offer.methods, bid)
    ]
    invocation.result(bid.model_dump(exclude={"serial"}), table(["Term", ""], rows))
