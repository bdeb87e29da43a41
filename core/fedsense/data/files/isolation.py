"""Reading binary files in a process of its own.

Their readers are native code that believes the sizes in a file, and ends the whole process when it
cannot have the memory. No check of ours could foresee every such size.
"""

import io
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from time import monotonic

import psutil

from fedsense.data.files.sheets import Sheet
from fedsense.data.files.sizes import memory_allowed, past_memory
from fedsense.data.files.unpacking import File
from fedsense.errors import BadInputError
from fedsense.limits import LIMITS
from fedsense.spec.data import ReadOptions

Reader = Callable[[File, ReadOptions], list[Sheet]]

_LOOK_EVERY_SECONDS = 0.05
_OUT_OF_MEMORY = (b"memory allocation of", b"MemoryError", b"capacity overflow")


def read_isolated(read: Reader, files: list[File], options: ReadOptions) -> list[list[Sheet]]:
    """The sheets of each file. One process reads them all, since it is slow to start."""
    if not files:
        return []
    allowed = memory_allowed(sum(file.stored_size for file in files))
    # Each thread's stack and heap count against the memory allowed.
    environment = os.environ | {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "RUST_BACKTRACE": "0"}
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    request = pickle.dumps((read, files, options, LIMITS.model_dump(), allowed))
    with (
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment) as child,
        ThreadPoolExecutor(1) as pool,
    ):
        exchange = pool.submit(child.communicate, request)
        deadline = monotonic() + LIMITS.reading_seconds
        is_late = is_large = False
        try:
            while not (is_late or is_large or wait([exchange], _LOOK_EVERY_SECONDS).done):
                is_late, is_large = monotonic() > deadline, _memory_of(child.pid) > allowed
        finally:
            child.kill()
        output, errors = exchange.result()

    found = _results(output)
    if len(found) == len(files):
        return found
    name = files[len(found)].name
    if is_late:
        raise BadInputError(
            f"{name} is past the limit on reading seconds, {LIMITS.reading_seconds:,} "
            "(FEDSENSE_MAX_READING_SECONDS)"
        )
    if is_large or any(sign in errors for sign in _OUT_OF_MEMORY):
        raise past_memory(f"{name}, which may be damaged or have a stray cell far away,", allowed)
    reason = errors.decode(errors="replace").strip().rpartition("\n")[2][:200]
    raise BadInputError(f"cannot read {name}, which seems damaged: {reason or 'its reader ended'}")


def _memory_of(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


def _results(output: bytes) -> list[list[Sheet]]:
    found, stream = [], io.BytesIO(output)
    with suppress(EOFError, pickle.UnpicklingError):
        while not isinstance(result := pickle.load(stream), BadInputError):
            found.append(result)
        raise result
    return found


def _limit_memory(allowed: int) -> None:
    """Linux can refuse a sheet's grid before it is filled. Elsewhere the parent's watch does."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        most = psutil.Process().memory_info().data + allowed
        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def _serve() -> None:
    read, files, options, limits, allowed = pickle.load(sys.stdin.buffer)
    for limit, value in limits.items():
        setattr(LIMITS, limit, value)
    _limit_memory(allowed)
    try:
        for file in files:
            pickle.dump(read(file, options), sys.stdout.buffer)
            sys.stdout.buffer.flush()
    except BadInputError as error:
        pickle.dump(error, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
