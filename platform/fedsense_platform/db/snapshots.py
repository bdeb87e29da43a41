"""Copying a whole database, between SQLite and PostgreSQL in either direction."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, func, select

from fedsense_platform.db.database import Database
from fedsense_platform.db.tables import Deployment, ObjectCopy, Table


@contextmanager
def snapshot(db: Database) -> Iterator[Connection]:
    """A connection that sees the database as it is now, while others go on writing."""
    with db.engine.connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        connection.execute(select(Deployment)).all()  # The first read fixes the moment.
        yield connection


def copy_rows(source: Connection, target: Connection) -> None:
    """Both are migrated, and `target` is empty."""
    for table in Table.metadata.sorted_tables:
        at_once = 1 if table is ObjectCopy.__table__ else 200
        rows = source.execute(select(table), execution_options={"yield_per": at_once})
        for part in rows.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in part])
        serial = table.autoincrement_column
        if serial is not None and target.dialect.name == "postgresql":
            sequence = func.pg_get_serial_sequence(table.name, serial.name)
            target.execute(select(func.setval(sequence, func.max(serial))))
