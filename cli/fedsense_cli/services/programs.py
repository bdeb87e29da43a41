"""Finds the programs that the services need, installing pinned ones into the user's cache."""

import asyncio
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock

from fedsense.errors import UnreachableError
from fedsense.files import private_folder, write_private
from fedsense_cli.output import note

_CONDA_PACKAGES = {
    "ipfs": "kubo==0.40.1",
    "node": "nodejs==20.20.2",
    "npm": "nodejs==20.20.2",
    "redis-server": "redis-server==8.8.0",
}
_NPM_PROJECTS = Path(__file__).with_name("npm")


def program(name: str) -> Path:
    """The program on PATH, or else its pinned version from conda-forge."""
    if found := shutil.which(name):
        return Path(found).absolute()
    package = _CONDA_PACKAGES[name]
    prefix = cached(package.replace("==", "-"), lambda folder: _conda_install(package, folder))
    return prefix / "bin" / name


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
    with FileLock(cache / f"{name}.lock"):
        if not marker.exists():
            note(f"Installing {name} into {cache}")
            shutil.rmtree(folder, ignore_errors=True)
            install(private_folder(folder))
            write_private(marker, "")
    return folder


def _conda_install(package: str, prefix: Path) -> None:
    import rattler

    async def install() -> None:
        downloads = prefix.parent / "downloads"
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=downloads, execute_link_scripts=False, show_progress=False
        )

    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class
        raise UnreachableError(
            f"could not install {package} from conda-forge: {error}. Try again, or put it on PATH"
        ) from error


def _npm_install(source: Path, folder: Path) -> None:
    # A new folder for each attempt, since the npm of a killed one may still be writing.
    staged = shutil.copytree(source, Path(tempfile.mkdtemp(dir=folder)), dirs_exist_ok=True)
    path = os.pathsep.join([str(program("node").parent), *os.get_exec_path()])
    done = subprocess.run(
        [program("npm"), "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"],
        cwd=staged,
        env={**os.environ, "PATH": path, "NO_UPDATE_NOTIFIER": "1"},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise UnreachableError(f"npm could not install {source.name}:\n{done.stderr.strip()}")
    (staged / "node_modules").rename(folder / "node_modules")
    shutil.rmtree(staged)
