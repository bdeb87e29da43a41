"""`fedsense operator`: accounts, for whoever can read the home."""

from typing import TYPE_CHECKING

import click

from fedsense_cli.options import Invocation, common
from fedsense_cli.output import table

if TYPE_CHECKING:
    from fedsense_platform.db.database import Database
    from fedsense_platform.db.tables import Operator

name_or_owner = click.argument("name", required=False)


@click.group()
@common
def operator(invocation: Invocation) -> None:
    """Manage operators' accounts. NAME defaults to the home's owner, `local`."""


@operator.command("list")
@common
def list_operators(invocation: Invocation) -> None:
    """List the operators."""
    from fedsense_platform.db.accounts import all_operators

    found = [
        {"name": each.name, "address": each.address, "password": each.password_hash is not None}
        for each in all_operators(_open(invocation)[0])
    ]
    rows = [(each["name"], each["address"], "set" if each["password"] else "-") for each in found]
    invocation.result({"operators": found}, table(["Name", "Address", "Password"], rows))


@operator.command()
@click.argument("name")
@common
def add(invocation: Invocation, name: str) -> None:
    """Add an operator, and print the link at which they choose a password."""
    from fedsense_platform.db.accounts import create_operator

    db, url = _open(invocation)
    _print_link(invocation, db, url, create_operator(db, name))


@operator.command()
@name_or_owner
@common
def link(invocation: Invocation, name: str | None) -> None:
    """Print a link that signs an operator in to the dashboard, once."""
    db, url = _open(invocation)
    _print_link(invocation, db, url, _existing(db, name))


@operator.command()
@name_or_owner
@common
def reset(invocation: Invocation, name: str | None) -> None:
    """Forget a password, sign its operator out everywhere, and print a link to choose another."""
    from fedsense_platform.db.sign_ins import set_password

    db, url = _open(invocation)
    set_password(db, found := _existing(db, name), None)
    _print_link(invocation, db, url, found)


@operator.command()
@name_or_owner
@click.option("--label", default="script", help="What the dashboard lists it as.")
@common
def token(invocation: Invocation, name: str | None, label: str) -> None:
    """Print a new API token."""
    from fedsense_platform.db.accounts import issue_token

    db, _ = _open(invocation)
    issued = issue_token(db, _existing(db, name).address, label)
    invocation.result({"token": issued}, issued)


def _open(invocation: Invocation) -> tuple["Database", str]:
    from fedsense_ops.home import running_platform
    from fedsense_platform.db.database import Database

    settings = running_platform(invocation.home)
    return Database(settings.database_url), settings.url


def _existing(db: "Database", name: str | None) -> "Operator":
    from fedsense_platform.db.accounts import OWNER, existing_operator

    return existing_operator(db, OWNER if name is None else name)


def _print_link(invocation: Invocation, db: "Database", url: str, found: "Operator") -> None:
    from fedsense_platform.db.sign_ins import new_link

    made = new_link(db, url, found)
    invocation.result({"name": found.name, "address": found.address, "url": made}, made)
