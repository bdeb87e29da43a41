"""Runs docker-compose.yml's services as plain processes, with the file's commands and settings.

A volume becomes a folder, a service's name becomes `localhost`, and a port becomes a free one.
Each service sees only what it mounts, and a read-only mount is a copy that must not change. Its
keys/ folder is the volume's own, to which other services go on adding.
"""

import json
import os
import shutil
import subprocess
import time
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from fedsense_ops.services import ports, programs
from fedsense_ops.services.process import Process
from fedsense_ops.services.service import Command
from tests import postgres
from tests.conftest import FEDSENSE

ROOT = Path(__file__).parents[2]


@cache
def _docker_compose():
    install = partial(programs.conda_install, "docker-compose==5.5.1")
    return programs.cached("docker-compose-5.5.1", install) / "bin" / "docker-compose"


def validated(*overrides, **variables):
    """The file as docker-compose itself reads it, which needs no Docker engine."""
    files = [f"--file={ROOT / name}" for name in ("docker-compose.yml", *overrides)]
    command = [_docker_compose(), *files, f"--env-file={os.devnull}", "--profile=*", "config"]
    done = subprocess.run([*command, "--format=json"], env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file()}


class Stack(ExitStack):
    def __init__(self, folder, public_port):
        super().__init__()
        self.url = f"https://localhost:{public_port}"
        variables = {"PUBLIC_URL": self.url, "WORKERS": "2", "FEDSENSE_WORKER_PROCESSES": "1"}
        self.services = validated(**variables)["services"]
        self.folder, self.started = folder, {}
        self._ports = {"8443": public_port}
        self._roots = {}

    def up(self, name):
        """Starts what it depends on first, and waits as the file says."""
        if name in self.started:
            return
        service = self.services[name]
        needs = service.get("depends_on", {})
        for needed in needs:
            self.up(needed)
        for needed, how in needs.items():
            self._wait(needed, how["condition"])
        if name == "postgres":
            self.started[name] = [self._postgres(service)]
            return
        command = self._command(name, service["command"])
        self.started[name] = []
        for number in range(service.get("scale", 1)):
            self.started[name].append(process := Process(f"{name}{number}", command, self.folder))
            self.callback(process.stop)

    def finish(self, name):
        self.up(name)
        self._wait(name, "service_completed_successfully")

    def run(self, name, *arguments):
        """As `docker compose run` or `exec`."""
        command = self._command(name, arguments)
        environment = os.environ | command.environment
        return subprocess.run(command.arguments, env=environment, capture_output=True, text=True)

    def volume(self, name):
        (folder := self.folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def _wait(self, name, condition):
        if name == "postgres":
            return
        for process in self.started[name]:
            if condition == "service_completed_successfully":
                assert process.wait() == 0, process.explain("failed")
            else:
                process.wait_until(partial(self._is_healthy, name))

    def _is_healthy(self, name):
        _, *check = self.services[name]["healthcheck"]["test"]
        healthy = self.run(name, *check).returncode == 0
        time.sleep(0 if healthy else 1)  # Each check takes a core from what it waits for.
        return healthy

    def _postgres(self, service):
        given = service["environment"]
        password = Path(self._local("postgres", given["POSTGRES_PASSWORD_FILE"])).read_text()
        user, database = given["POSTGRES_USER"], given["POSTGRES_DB"]
        return self.enter_context(postgres.serving(self._port("5432"), user, password, database))

    def _command(self, name, arguments):
        program, *rest = arguments
        assert program == "fedsense"
        environment = {"FEDSENSE_TLS_HOST": "127.0.0.1", "FEDSENSE_CHAIN_PROGRAM": "ganache"}
        for key, value in self.services[name]["environment"].items():
            if key.endswith("_HOST"):
                assert value in self.services
                value = "localhost"
            environment[key] = str(self._port(value) if key.endswith("_PORT") else value)
        local = partial(self._local, name)
        return Command(
            [FEDSENSE, *map(local, rest)], {key: local(text) for key, text in environment.items()}
        )

    def _port(self, inside):
        if inside not in self._ports:
            self._ports[inside] = ports.free_port(self._ports.values())
        return self._ports[inside]

    def _local(self, name, text):
        """Text from the file that is an absolute path is one in the service's container."""
        if not (isinstance(text, str) and text.startswith("/")):
            return str(text)
        if name not in self._roots:
            self._roots[name] = self.folder / "containers" / name
            for mount in self.services[name]["volumes"]:
                self._mount(mount, self._roots[name] / mount["target"][1:])
        return f"{self._roots[name]}{text}"

    def _mount(self, mount, target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if not mount.get("read_only"):
            target.symlink_to(self.volume(mount["source"]))
            return
        volume = self.volume(mount["source"])
        shutil.copytree(volume, target, ignore=shutil.ignore_patterns("keys"))
        (target / "keys").symlink_to(volume / "keys")
        before = contents(target)

        def expect_unchanged():
            assert contents(target) == before

        self.callback(expect_unchanged)
