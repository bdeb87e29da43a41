"""A real PostgreSQL server of the tests' own, from PATH or from Debian's package."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from fedsense_ops.services.process import eventually


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if not initdb:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("PostgreSQL's server is not installed")
    return Path(initdb).resolve().with_name(name)


@contextmanager
def serving(port, user, password, database):
    # PostgreSQL refuses to run as root, and pytest's own folders are closed to other users.
    owner = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="fedsense-postgres-") as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if owner:
            shutil.chown(folder, owner)
        how = {"user": owner, "cwd": folder, "stdout": subprocess.DEVNULL}
        initdb = [program("initdb"), "--no-sync", "--auth=scram-sha-256", "--pwfile=password"]
        subprocess.run(
            [*initdb, f"--username={user}", "--encoding=UTF8", "data"], check=True, **how
        )
        options = [f"--port={port}", "--unix_socket_directories=", "--fsync=off"]
        server = subprocess.Popen([program("postgres"), "-D", "data", *options], **how)
        try:
            reach = ["--host=127.0.0.1", f"--port={port}", f"--username={user}"]
            probe = [program("pg_isready"), "--quiet", *reach]
            assert eventually(lambda: subprocess.run(probe).returncode == 0, 60)

            def create(database):
                environment = os.environ | {"PGPASSWORD": password}
                subprocess.run([program("createdb"), *reach, database], env=environment, check=True)
                return f"postgresql://{user}:{password}@127.0.0.1:{port}/{database}"

            create(database)
            yield create
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()
