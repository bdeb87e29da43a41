"""kubo as the home's store. It has no gateway, and its API needs a token.

It is offline unless the host gives it a swarm port. Even then it only answers nodes that connect.
"""

import ipaddress
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from fedsense.errors import FedsenseError
from fedsense.files import sync, sync_tree, write_private
from fedsense_ops.services.programs import program
from fedsense_ops.services.service import Command, answers
from fedsense_platform.settings import Settings

# Every way in which kubo would look for peers, announce itself or fetch from elsewhere.
_UNANNOUNCED = {
    "AutoConf": {"Enabled": False},
    "AutoNAT": {"ServiceMode": "disabled"},
    "AutoTLS": {"Enabled": False},
    "Bootstrap": [],
    "Discovery": {"MDNS": {"Enabled": False}},
    "HTTPRetrieval": {"Enabled": False},
    "Provide": {"Enabled": False},
    "Routing": {"Type": "none", "DelegatedRouters": []},
    "Swarm": {
        "DisableNatPortMap": True,
        "EnableHolePunching": False,
        "RelayClient": {"Enabled": False},
        "RelayService": {"Enabled": False},
        "Transports": {"Network": {"Relay": False}},
    },
}


def prepare(settings: Settings) -> Command:
    kubo, repository = program("ipfs"), settings.home / "ipfs"
    if not repository.exists():
        _initialise(kubo, repository)
    config = json.loads((repository / "config").read_bytes()) | _UNANNOUNCED
    port = settings.ipfs_swarm_port
    config["Addresses"] |= {
        "API": f"/ip4/{socket.gethostbyname(settings.ipfs_host)}/tcp/{settings.ipfs_port}",
        "Gateway": [],
        "Swarm": [_multiaddr(str(settings.ipfs_swarm_host), port)] if port else [],
    }
    config["API"]["Authorizations"] = {
        "fedsense": {"AuthSecret": f"bearer:{settings.ipfs_token}", "AllowedPaths": ["/api/v0"]}
    }
    # Otherwise kubo skips a block that it believes it has, and adding it again mends nothing.
    config["Datastore"] |= {"WriteThrough": True, "BlockKeyCacheSize": 0}
    for mount in config["Datastore"]["Spec"]["mounts"]:
        if mount["mountpoint"] == "/blocks":
            # Older versions of kubo wrap the store in one that measures it.
            mount.get("child", mount)["sync"] = True
    write_private(repository / "config", json.dumps(config, indent=2))
    mode = [] if port else ["--offline"]
    return Command([kubo, "daemon", *mode, "--migrate=false"], _environment(repository))


def is_ready(settings: Settings) -> bool:
    headers = {"Authorization": f"Bearer {settings.ipfs_token}"}
    return answers("POST", f"{settings.ipfs_url}/api/v0/version", headers)


def swarm_address(settings: Settings) -> str | None:
    """What another node gives `ipfs swarm connect`, if the home's own is online."""
    config = settings.home / "ipfs" / "config"
    if not (settings.ipfs_swarm_port and config.exists()) or "ipfs" in settings.external:
        return None
    host = str(settings.ipfs_swarm_host)
    if settings.ipfs_swarm_host.is_unspecified:
        host = urlsplit(settings.url).hostname or host
    peer = json.loads(config.read_bytes())["Identity"]["PeerID"]
    return f"{_multiaddr(host, settings.ipfs_swarm_port)}/p2p/{peer}"


def _multiaddr(host: str, port: int) -> str:
    try:
        return f"/ip{ipaddress.ip_address(host).version}/{host}/tcp/{port}"
    except ValueError:
        return f"/dns/{host}/tcp/{port}"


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
    sync_tree(staged)
    staged.rename(repository)
    sync(repository.parent)


def _environment(repository: Path) -> dict[str, str]:
    # Its heap is small, so by default Go would collect garbage several times for each round.
    return {"IPFS_PATH": str(repository), "IPFS_TELEMETRY": "off", "GOGC": "300"}
