"""Starting a task file from a template."""

import shlex
from pathlib import Path

import click

from fedsense.errors import BadInputError
from fedsense_cli.options import NEW_FILE, Invocation, common
from fedsense_cli.output import table


@click.command()
@click.argument("name", metavar="[TEMPLATE]", required=False)
@click.argument("file", type=NEW_FILE, required=False)
@common
def new(invocation: Invocation, name: str | None, file: Path | None) -> None:
    """Write a task file from a template, or list the templates."""
    from fedsense.templates import template, templates

    if name is None:
        listed = {key: each.summary for key, each in templates().items()}
        invocation.result({"templates": listed}, table(["Template", "Task"], listed.items()))
        return
    chosen, file = template(name), file or Path(f"{name}.toml")
    try:
        with file.open("x", encoding="utf-8") as written:
            written.write(chosen.text)
    except OSError as error:
        raise BadInputError(f"cannot write {file}: {error.strerror}") from None
    invocation.result(
        {"file": str(file)},
        f"Wrote {file}. Its data.reference must name {chosen.needs}.\n"
        f"Then publish it with: fedsense task publish {shlex.quote(str(file))}",
    )
