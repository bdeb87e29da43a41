"""The first query after PostgreSQL has restarted finds a live connection."""

from sqlalchemy import text

from fedsense_ops.services import ports
from fedsense_platform.db.database import Database
from tests import postgres


def test_no_query_fails_on_a_connection_from_before_a_restart():
    port, started = ports.free_port(), []
    db = Database(f"postgresql://tests:password@127.0.0.1:{port}/tests")
    for _ in range(2):
        with postgres.serving(port, "tests", "password", "tests"), db.reading() as session:
            started.append(session.scalar(text("SELECT pg_postmaster_start_time()")))
    assert started[0] < started[1]
