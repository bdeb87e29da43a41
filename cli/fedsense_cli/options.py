"""The options that commands share, and the `Invocation` that each command is given."""

import functools
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate

import click

from fedsense.errors import BadInputError
from fedsense.files import find_home
from fedsense_cli.output import Output

if TYPE_CHECKING:
    from fedsense.spec.data import ReadOptions
    from fedsense_client import Platform
    from fedsense_participant import Participant

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
# Of a task, a round or an invitation.
NUMBER = click.IntRange(1, 10**9 - 1)

task_id = click.argument("task_id", metavar="ID", type=NUMBER)
platform_url = click.option(
    "--url", help="Another platform than the home's. An operator's token goes in FEDSENSE_TOKEN."
)
gas_key = click.option(
    "--gas-key",
    type=EXISTING_FILE,
    help="Send it straight to the chain with this key's gas, instead of asking the platform to.",
)
reading_answers = click.option(
    "--read",
    "answers",
    multiple=True,
    metavar="OPTION=VALUE",
    help="A reading option, such as date_order=day-first or columns.PM2.5=P2. Repeatable.",
)


def invitation_from(
    context: click.Context, argument: click.Parameter, url: str | None
) -> str | None:
    """`-` reads it from standard input, since other users can see a process's arguments."""
    if url != "-":
        return url
    if sys.stdin.isatty():
        return str(click.prompt("Invitation", err=True))
    if not (line := sys.stdin.readline().strip()):
        raise click.BadParameter("standard input has no invitation")
    return line


def _use_device(context: click.Context, option: click.Parameter, name: str) -> None:
    # Through the environment, so that the agents and workers that the command starts hear of it.
    os.environ["FEDSENSE_DEVICE"] = name
    if name == "cuda":
        from fedsense.training.device import chosen_device

        chosen_device()


device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    envvar="FEDSENSE_DEVICE",
    callback=_use_device,
    expose_value=False,
    help="Where to train and measure. [default: $FEDSENSE_DEVICE, or a GPU for heavy work]",
)


@dataclass
class Invocation(Output):
    """One run of the command line: where its state lives, and how it answers."""

    named_home: Path | None = None

    @property
    def home(self) -> Path:
        return find_home(self.named_home)

    # These import what they need when called, since that takes most of a command's start-up.

    def platform(self, url: str | None) -> "Platform":
        from fedsense_ops.operators import connect

        return connect(self.home, url)

    def as_operator(
        self, url: str | None, task: int | None = None
    ) -> "AbstractContextManager[Platform]":
        from fedsense_ops.operators import connect_as_operator

        return connect_as_operator(self.home, url, task)

    def participant(self) -> "Participant":
        from fedsense_participant import Participant

        return Participant(self.home)


def common(command: Callable[Concatenate[Invocation, ...], None]) -> Callable[..., None]:
    """Add `--home` and `--json`, and pass the `Invocation` as the first argument.

    Put it right above the function, under click's own decorators.
    """

    @click.option(
        "--home",
        "named_home",
        type=click.Path(file_okay=False, path_type=Path),
        help="Folder that holds the state. [default: $FEDSENSE_HOME, or ~/.fedsense]",
    )
    @click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
    @functools.wraps(command)
    def with_invocation(named_home: Path | None, as_json: bool, **arguments: Any) -> None:
        invocation = click.get_current_context().ensure_object(Invocation)
        invocation.named_home = named_home or invocation.named_home
        invocation.as_json |= as_json
        command(invocation, **arguments)

    return with_invocation


# Their values never hold an equals sign, so the column's name may.
_WITHOUT_EQUALS = ("units.", "quantities.", "gaps.", "scale.", "codes.", "keep.")


def with_answers(options: "ReadOptions", answers: tuple[str, ...]) -> "ReadOptions":
    """Applies each `--read`. Lists are replaced, so that repeating a command changes nothing.

    Spans add up instead, so that the commands of two warnings can be pasted one after the other.
    """
    named = {answer.partition("=")[0] for answer in answers} - {"leave_out", "leave_out_lines"}
    options = options.parse(options.model_dump(exclude=named))
    for answer in answers:
        is_last = answer.startswith(_WITHOUT_EQUALS)
        option, equals, value = answer.rpartition("=") if is_last else answer.partition("=")
        if not equals:
            raise BadInputError(f"--read {answer} needs the form OPTION=VALUE")
        # An empty list of codes is an answer, and so is an empty cell.
        is_answer = value or option == "missing" or option.startswith("where.")
        options = options.with_answer(option, value) if is_answer else options.without(option)
    return options
