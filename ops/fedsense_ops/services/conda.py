"""Installs one conda-forge package: `python -m fedsense_ops.services.conda PACKAGE PREFIX`.

It is a program of its own, and skips Python's shutdown, because rattler's threads can crash an
interpreter that is shutting down.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(package: str, prefix: Path) -> None:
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


if __name__ == "__main__":
    try:
        asyncio.run(install(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:  # rattler's errors share no base class
        print(error, flush=True)
        os._exit(1)
    os._exit(0)
