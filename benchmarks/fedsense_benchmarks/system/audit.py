"""How long an audit takes, beside the rounds that it checks."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from fedsense.errors import FedsenseError
from fedsense.spec.task_file import read_task_file
from fedsense.wire.encryption import SealingKey
from fedsense_auditor import audit
from fedsense_auditor.keys import KeyFile
from fedsense_chain.content import Gateway
from fedsense_client import Platform
from fedsense_lab.fleet import assemble_fleet
from fedsense_lab.runner import run_fleet
from fedsense_participant.offer import ledger_of


def measure_audit(platform: Platform, path: Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Runs a task file's fleet, and audits it as a named auditor would: all over HTTP.

    `platform` carries an operator's token. Neither time includes loading torch.
    """
    result = run_fleet(assemble_fleet(read_task_file(path, overrides)), platform, lambda done: None)
    task, own = result.task, KeyFile.for_new_auditor()
    assert task is not None
    platform.grant(task, str(own.auditor))
    rounds = sum(result.round_seconds)
    full = _seconds(platform, task, own.task_key(ledger_of(platform), task))
    return {
        "task": task,
        "rounds_seconds": rounds,
        "full_seconds": full,
        "public_seconds": _seconds(platform, task, None),
        "ratio": full / rounds,
    }


def _seconds(platform: Platform, task: int, key: SealingKey | None) -> float:
    store = Gateway(platform.link.platform, session=platform.http.session)
    started = perf_counter()
    result = audit(ledger_of(platform), store, task, key=key)
    if not result.ok:
        raise FedsenseError(f"the audit failed, so its time means nothing: {result.findings[0]}")
    return perf_counter() - started
