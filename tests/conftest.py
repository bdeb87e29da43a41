"""Real services, started by the product's own launchers, each only if a test asks for it."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from fedsense_chain.node_limits import node_at
from fedsense_ops.services import chain, control, ports, redis_server
from fedsense_ops.services import ipfs as kubo
from fedsense_ops.services.process import Process
from fedsense_platform.settings import Settings
from tests import postgres

FEDSENSE = Path(sys.executable).with_name("fedsense")
CHAIN_PROGRAM = os.environ.get("FEDSENSE_TEST_CHAIN", "ganache")
DATABASE = os.environ.get("FEDSENSE_TEST_DATABASE", "sqlite")


@dataclass
class Finished:
    """How a command ended. `json` is None unless it was given --json."""

    status: int
    json: dict | None
    stdout: str
    stderr: str


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Keep the tests away from the developer's own home and services."""
    with pytest.MonkeyPatch.context() as patch:
        for name in Settings.model_fields:
            patch.delenv(f"FEDSENSE_{name.upper()}", raising=False)
        patch.setenv("FEDSENSE_HOME", str(tmp_path_factory.mktemp("default-home")))
        patch.delenv("FEDSENSE_BACKUP_PASSPHRASE", raising=False)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("FEDSENSE_CHAIN_PROGRAM", CHAIN_PROGRAM)
        yield


@contextmanager
def _serving(name, service, tmp_path_factory):
    settings = ports.assign(Settings.load(tmp_path_factory.mktemp(name)), [name])
    process = Process(name, service.prepare(settings), settings.home)
    try:
        process.wait_until(partial(service.is_ready, settings))
        yield settings
    finally:
        process.stop()


@pytest.fixture(scope="session")
def chain_url(tmp_path_factory):
    """Ganache, or anvil when FEDSENSE_TEST_CHAIN=anvil. It has no accounts: see `fund`."""
    with _serving("chain", chain, tmp_path_factory) as settings:
        # Otherwise only Ganache is, and a test that rewinds anvil would wait for the lost blocks.
        node_at(settings.chain_url).is_development = True
        yield settings.chain_url


@pytest.fixture(scope="session")
def fund(chain_url):
    """`fund(address)` gives an account money for gas."""
    return partial(chain.fund, chain_url)


@pytest.fixture(scope="session")
def ipfs(tmp_path_factory):
    """kubo's API: `.url`, and the bearer `.token` that it asks for."""
    with _serving("ipfs", kubo, tmp_path_factory) as settings:
        yield SimpleNamespace(url=settings.ipfs_url, token=settings.ipfs_token)


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    with _serving("redis", redis_server, tmp_path_factory) as settings:
        yield settings.redis_url


@pytest.fixture(scope="session")
def new_database():
    """`new_database()` is a `database_url`: None, unless FEDSENSE_TEST_DATABASE=postgresql."""
    assert DATABASE in ("sqlite", "postgresql")
    if DATABASE == "sqlite":
        yield lambda: None
        return
    with postgres.serving(ports.free_port(), "tests", secrets.token_hex(16), "tests") as create:
        yield lambda: create(f"test_{secrets.token_hex(4)}")


@pytest.fixture(scope="session")
def new_backend(tmp_path_factory, chain_url, fund, ipfs, redis_url, new_database):
    """`new_backend(**settings)` is a new home on the shared stores, with no web or worker."""
    from fedsense.wire.signatures import Signer
    from fedsense_platform.backend import Backend
    from fedsense_platform.setup import prepare

    stores = {"chain_url": chain_url, "ipfs_url": ipfs.url, "redis_url": redis_url}

    def make(**changes):
        home, url = tmp_path_factory.mktemp("backend"), new_database()
        settings = Settings.remember(
            home, ipfs_token=ipfs.token, database_url=url, **stores, **changes
        )
        fund(Signer(settings.relayer_secret()).address)
        prepare(settings)
        return Backend(settings)

    return make


@pytest.fixture(scope="session")
def platform(tmp_path_factory, new_database):
    """A whole home with every service up: `.home`, `.url` and `.settings`."""
    home = tmp_path_factory.mktemp("platform")
    with control.running(home, {"database_url": new_database()}) as settings:
        yield SimpleNamespace(home=settings.home, url=settings.url, settings=settings)


@pytest.fixture(scope="session")
def cli():
    """`cli("status", "--home", home, "--json")` runs the real command to its end."""

    def run(*arguments, env=None, cwd=None, timeout=240):
        done = subprocess.run(
            [FEDSENSE, *map(str, arguments)],
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            cwd=cwd,
            timeout=timeout,
            capture_output=True,
            text=True,
        )
        answer = json.loads(done.stdout) if "--json" in arguments else None
        return Finished(done.returncode, answer, done.stdout, done.stderr)

    return run
