"""Connections, transactions and migrations, on SQLite or PostgreSQL."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Insert, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session, sessionmaker

from fedsense_platform.db.tables import Table

_POSTGRESQL_DISK_FULL = "53100"
_LOG_BYTES = 16 << 20


class Database:
    def __init__(self, url: str) -> None:
        # Parameters hold keys, which must not reach a log by way of an error.
        self.engine = create_engine(
            url,
            pool_size=16,
            pool_timeout=120,
            hide_parameters=True,
            # A server that restarts leaves the pool with dead connections.
            pool_pre_ping=not url.startswith("sqlite"),
        )
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)
        self._on_sqlite = self.engine.dialect.name == "sqlite"
        self._writer: AbstractContextManager[Any] = nullcontext()
        self._logged_bytes = 0
        if self._on_sqlite:
            Path(self.engine.url.database or "").touch(mode=0o600)
            event.listen(self.engine, "connect", _configure_sqlite)
            # SQLite makes waiting writers sleep and poll. Threads queue here instead.
            self._writer = threading.Lock()

    def reading(self) -> Session:
        return self._sessions()

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """One durable transaction. Rows read `with_for_update` cannot change until it ends."""
        with self._writer, self._sessions.begin() as session:
            if self._on_sqlite:
                session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            yield session

    def checkpoint(self, written_bytes: int = _LOG_BYTES) -> None:
        """Starts to empty SQLite's log once it is long, so that no upload's commit has to."""
        # A round's rows take about a megabyte, however small its updates.
        self._logged_bytes += max(written_bytes, 1 << 20)
        if self._on_sqlite and self._logged_bytes >= _LOG_BYTES:
            self._logged_bytes = 0
            threading.Thread(target=self._empty_log, name="checkpoint", daemon=True).start()

    def _empty_log(self) -> None:
        with suppress(OperationalError), self.engine.connect() as connection:
            # The log starts over only if nothing was added meanwhile, so a quick pass follows.
            for _ in range(2):
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def insert_if_new(self, table: type[Table]) -> Insert:
        insert = sqlite.insert(table) if self._on_sqlite else postgresql.insert(table)
        return insert.on_conflict_do_nothing()

    def migrate(self) -> None:
        from alembic import command
        from alembic.config import Config

        config = Config()
        config.set_main_option("script_location", "fedsense_platform.db:migrations")
        with self.writing() as session:
            config.attributes["connection"] = session.connection()
            command.upgrade(config, "head")


def is_disk_full(error: OperationalError) -> bool:
    return (
        getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        or getattr(error.orig, "sqlstate", None) == _POSTGRESQL_DISK_FULL
    )


def _configure_sqlite(connection: Any, record: object) -> None:
    # Updates are stored here, and large pages take a third of the time to write.
    connection.execute("PRAGMA page_size=32768")
    # In pages, which make 256 MB. `checkpoint` usually comes first.
    connection.execute("PRAGMA wal_autocheckpoint=8192")
    connection.execute(f"PRAGMA journal_size_limit={8 * _LOG_BYTES}")
    for pragma in ("busy_timeout=60000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
