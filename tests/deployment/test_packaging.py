"""What an installation gets: a whole wheel, a light participant, and a lock that fits."""

import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import distribution, packages_distributions
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deployment.compose_stack import ROOT

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = SETTINGS["project"]

# The modules that its arguments name cannot be imported.
AS_A_PARTICIPANT = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
for name in ("fedsense_participant", "fedsense_auditor", "fedsense_client", "fedsense_node"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        importlib.import_module(module.name)
from fedsense_cli.main import fedsense
for arguments in (["--help"], ["join", "--help"]):
    fedsense.main(arguments, "fedsense", standalone_mode=False)
"""


def needed_by(requirements, extras=("",), found=None):
    """The distributions that these requirements bring."""
    found = set() if found is None else found
    for each in map(Requirement, requirements):
        wanted = not each.marker or any(each.marker.evaluate({"extra": e}) for e in extras)
        if wanted and (key := (canonicalize_name(each.name), *sorted(each.extras))) not in found:
            found.add(key)
            needed_by(distribution(each.name).requires or [], ("", *each.extras), found)
    return {name for name, *_ in found}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    [built] = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    return built


def test_the_wheel_holds_every_file_of_every_package_but_the_benchmarks(wheel):
    packages = [each.parent for each in ROOT.glob("*/fedsense*/__init__.py")]
    packages.remove(ROOT / "benchmarks" / "fedsense_benchmarks")
    files = {
        file.relative_to(package.parent).as_posix()
        for package in packages
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with ZipFile(wheel) as archive:
        held = set(archive.namelist())
    assert "fedsense_chain/artifacts/Ledger.json" in files
    assert "fedsense_ops/services/npm/ganache/package-lock.json" in files
    assert files - held == set()
    assert any(name.endswith("licenses/LICENSE") for name in held)
    assert [name for name in held if "benchmarks" in name] == []
    # The last line that matches a path decides.
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert rules.index("benchmarks") > max(at for at, it in enumerate(rules) if it.startswith("!"))


def test_an_installed_wheel_runs_benchmarks_only_inside_a_checkout(cli, wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path / "installed", "zip")
    installed = {"PYTHONPATH": tmp_path / "installed"}
    assert "bench" in cli("--help", env=installed, cwd=tmp_path).stdout
    refused = cli("bench", "gas", env=installed, cwd=tmp_path)
    assert (refused.status, len(refused.stderr.splitlines())) == (2, 1)
    assert "inside a checkout" in refused.stderr
    assert "drop-outs" in cli("bench", "--help", env=installed, cwd=ROOT / "docs").stdout


def test_a_participant_needs_none_of_the_servers_dependencies():
    theirs = needed_by(PROJECT["dependencies"]) | {"fedsense"}
    absent = [
        module
        for module, names in packages_distributions().items()
        if not theirs & set(map(canonicalize_name, names))
    ]
    assert {"celery", "gunicorn", "psycopg", "sqlalchemy"} <= set(absent)
    done = subprocess.run([sys.executable, "-c", AS_A_PARTICIPANT, *absent], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"--headless" in done.stdout


def test_the_lock_holds_plain_versions_that_fit_the_bounds():
    _, *lines = (ROOT / "requirements.lock").read_text().splitlines()
    assert all(re.fullmatch(r"[a-z0-9-]+==[0-9a-z.]+", line) for line in lines)
    locked = dict(line.split("==") for line in lines)
    extras = PROJECT["optional-dependencies"]
    wanted = [*PROJECT["dependencies"], *extras["server"], *extras["lab"], *extras["dev"]]
    for each in map(Requirement, wanted):
        if each.name != "fedsense":
            name = canonicalize_name(each.name)
            assert name in locked, "run scripts/lock"
            assert locked[name] in each.specifier, "run scripts/lock"
