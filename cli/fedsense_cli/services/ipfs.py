"""kubo as a private store: it has no peers and no gateway, and its API needs a token."""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

from fedsense.errors import FedsenseError
from fedsense.files import write_private
from fedsense_cli.services.programs import program
from fedsense_cli.services.service import Command, answers
from fedsense_platform.settings import Settings


def prepare(settings: Settings) -> Command:
    kubo, repository = program("ipfs"), settings.home / "ipfs"
    if not repository.exists():
        _initialise(kubo, repository)
    config = json.loads((repository / "config").read_bytes())
    config["Addresses"] |= {
        "API": f"/ip4/{socket.gethostbyname(settings.ipfs_host)}/tcp/{settings.ipfs_port}",
        "Gateway": [],
        "Swarm": [],
    }
    config["API"]["Authorizations"] = {
        "fedsense": {"AuthSecret": f"bearer:{settings.ipfs_token}", "AllowedPaths": ["/api/v0"]}
    }
    config["AutoConf"] = {"Enabled": False}
    write_private(repository / "config", json.dumps(config, indent=2))
    return Command([kubo, "daemon", "--offline", "--migrate=false"], _environment(repository))


def is_ready(settings: Settings) -> bool:
    headers = {"Authorization": f"Bearer {settings.ipfs_token}"}
    return answers("POST", f"{settings.ipfs_url}/api/v0/version", headers)


def _initialise(kubo: Path, repository: Path) -> None:
    staged = repository.with_suffix(".new")
    shutil.rmtree(staged, ignore_errors=True)
    done = subprocess.run(
        [kubo, "init", "--profile=test", "--empty-repo"],
        env=os.environ | _environment(staged),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise FedsenseError(f"could not create {repository}: {done.stderr.strip()}")
    staged.chmod(0o700)
    staged.rename(repository)


def _environment(repository: Path) -> dict[str, str]:
    # Its heap is small, so by default Go would collect garbage several times for each round.
    return {"IPFS_PATH": str(repository), "IPFS_TELEMETRY": "off", "GOGC": "300"}
