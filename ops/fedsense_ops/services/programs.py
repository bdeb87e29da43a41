"""Finds the programs that the services need, installing pinned ones into the user's cache."""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from fedsense.errors import UnreachableError
from fedsense.files import private_folder, write_private
from fedsense_ops.services.process import Process
from fedsense_ops.services.service import Command

_CONDA_PACKAGES = {
    "ipfs": "kubo==0.40.1",
    "node": "nodejs==20.20.2",
    "npm": "nodejs==20.20.2",
    "redis-server": "redis-server==8.8.0",
}
_NPM_PROJECTS = Path(__file__).with_name("npm")

log = logging.getLogger(__name__)


def program(name: str) -> Path:
    """The program on PATH, or else its pinned version from conda-forge."""
    if found := shutil.which(name):
        return Path(found).absolute()
    return conda_prefix(_CONDA_PACKAGES[name]) / "bin" / name


def conda_prefix(package: str) -> Path:
    """Where `NAME==VERSION` from conda-forge is installed."""
    return cached(package.replace("==", "-"), lambda folder: conda_install(package, folder))


def node_modules(project: str) -> Path:
    """The packages of one of the lock files in npm/, installed."""
    source = _NPM_PROJECTS / project
    version = hashlib.sha256((source / "package-lock.json").read_bytes()).hexdigest()[:12]
    folder = cached(f"{project}-{version}", lambda folder: _npm_install(source, folder))
    return folder / "node_modules"


def cached(name: str, install: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, which `install` fills once however many ask at the same time.

    Installed programs hold their own path, so the folder cannot be built elsewhere and renamed.
    A marker written last tells a whole installation from an interrupted one.
    """
    cache = Path(os.environ.get("FEDSENSE_CACHE") or platformdirs.user_cache_dir("fedsense"))
    folder = private_folder(cache.resolve()) / name
    marker = folder / ".installed"
    if marker.exists():  # Without the lock, as an image's cache cannot be written.
        return folder
    with FileLock(cache / f"{name}.lock"):
        if not marker.exists():
            # A warning, so that it reaches standard error: this can take minutes.
            log.warning("Installing %s into %s", name, cache)
            shutil.rmtree(folder, ignore_errors=True)
            install(private_folder(folder))
            os.sync()  # Thousands of files, which a disk would take minutes to sync one by one.
            write_private(marker, "")
    return folder


def conda_install(package: str, prefix: Path) -> None:
    _download(Command([sys.executable, "-m", f"{__package__}.conda", package, prefix]), prefix)


def _npm_install(source: Path, folder: Path) -> None:
    # A new folder for each attempt, since an interrupted npm may still be undoing its work.
    staged = shutil.copytree(source, Path(tempfile.mkdtemp(dir=folder)), dirs_exist_ok=True)
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
    path = os.pathsep.join([str(program("node").parent), *os.get_exec_path()])
    _download(Command([program("npm"), "ci", "--prefix", staged, *options], {"PATH": path}), folder)
    (staged / "node_modules").rename(folder / "node_modules")
    shutil.rmtree(staged)


def _download(installer: Command, folder: Path) -> None:
    process = Process(folder.name, installer, folder.parent)
    try:
        if status := process.wait():
            raise UnreachableError(process.explain(f"could not be installed (status {status})"))
    finally:
        process.stop()
