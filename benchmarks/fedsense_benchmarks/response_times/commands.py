"""The commands that can be run again and again in one home."""

import os
import secrets
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fedsense.errors import FedsenseError
from fedsense_auditor.keys import KeyFile
from fedsense_benchmarks.harness import FEDSENSE
from fedsense_benchmarks.response_times.homes import TASKS
from fedsense_ops.operators import acting_as
from fedsense_platform.db.accounts import OWNER
from fedsense_platform.settings import Settings

_UNDER = {
    "": "--help, status, doctor, serve check web, prune --keep 1d, backup {new}, reindex, "
    "data inspect large.csv, data inspect large.csv --task demo/task.toml, "
    "predict model.safetensors large.csv, sensor list",
    "task": "new, list, show {full}, invite {full}, invite {full} --count 200 --qr {new}, "
    "invitations {full}, members {full}, revoke {full} {invitation}, pause {edges}, "
    "resume {edges}, top-up {edges} 1, edge {edges} {auditor}, export {long} -o {new}, "
    "publish demo/task.toml --set data.reference='../large.csv'",
    "operator": "list, add {name}, link, reset, token",
    "participant": "offer {url}/join/{full}, status, verify, data, predict, pause, claim, "
    "payout, budget, limits, terms, backup {new}",
    "auditor": "new {new}, id auditor.key, grant {long} {auditor}, list {long}, "
    "task-key {long} {new}",
    "audit": "{long}, {wide}, {long} --full, {wide} --full, {long} --export {new}",
    "ledger": "claim {long}, gas {address}",
}
COMMANDS = [
    f"{group} {rest}".strip() for group, listed in _UNDER.items() for rest in listed.split(", ")
]


@contextmanager
def commanding(settings: Settings) -> Iterator[Callable[[str], object]]:
    home, auditor = settings.home, KeyFile.read(settings.home / "auditor.key").auditor
    names = TASKS | {"url": settings.local_url, "auditor": auditor, "address": auditor.address}
    with acting_as(settings, OWNER) as operator:
        names["invitation"] = operator.invite(TASKS["full"]).id
    given = {"FEDSENSE_HOME": str(home), "FEDSENSE_KEY_PASSWORD": secrets.token_hex(8)}
    with TemporaryDirectory(dir=home) as folder:

        def run(command: str) -> None:
            name = secrets.token_hex(8)
            fresh = names | {"name": name, "new": Path(folder, name)}
            line = [*FEDSENSE, *(word.format(**fresh) for word in command.split())]
            done = subprocess.run(
                line, cwd=home, env=os.environ | given, capture_output=True, text=True
            )
            if done.returncode:
                raise FedsenseError(f"`fedsense {command}` failed: {done.stderr or done.stdout}")

        yield run
