"""Bringing a database's tables up to date, or refusing it before any query fails on them."""

from collections.abc import Iterator

from sqlalchemy import inspect

from fedsense.errors import BadInputError
from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Table


def migrate(db: Database) -> None:
    from alembic.util import CommandError

    try:
        db.migrate()
    except CommandError as error:
        raise _mismatch(db, f"its migrations are unknown here ({error})") from None
    if difference := next(_differences(db), None):
        raise _mismatch(db, difference)


def expect_our_tables(db: Database) -> None:
    """An earlier release's are migrated. Alembic is slow to load, so only then."""
    if any(_differences(db)):
        migrate(db)


def _differences(db: Database) -> Iterator[str]:
    """Those that break a query. An administrator's own indexes and tables break none."""
    found = {name: columns for (_, name), columns in inspect(db.engine).get_multi_columns().items()}
    if not found:
        return  # It has not been set up yet.
    for name, table in Table.metadata.tables.items():
        if name not in found:
            yield f"it lacks the table {name}"
            continue
        held = {column["name"]: column for column in found[name]}
        for column in sorted({each.name for each in table.columns} - held.keys()):
            yield f"it lacks the column {name}.{column}"
        for column, about in held.items():
            if column not in table.columns and not about["nullable"] and about["default"] is None:
                yield f"it has an unknown column, {name}.{column}"


def _mismatch(db: Database, difference: str) -> BadInputError:
    return BadInputError(
        f"the database {db.engine.url.database} was made by another version of fedsense: "
        f"{difference}. Run the version that made it, or start a new home with --home"
    )
