"""Runs one public audit, and reports in lines of JSON. Takes a home, a contract and a task."""

import json
import os
import signal
import sys

from fedsense.errors import FedsenseError
from fedsense_auditor import audit
from fedsense_chain.ipfs import IpfsStore
from fedsense_chain.ledger import Ledger
from fedsense_platform.settings import Settings

_LONGEST_SECONDS = 900
_ANSWER_SECONDS = 15


def main(home: str, contract: str, task: str) -> None:
    os.nice(10)
    signal.alarm(_LONGEST_SECONDS)
    settings = Settings.load(home)
    # The stores themselves, and not the platform's index or copies of them.
    ledger = Ledger(settings.chain_url, contract, timeout=_ANSWER_SECONDS)
    store = IpfsStore(
        settings.ipfs_url, settings.ipfs_token or None, timeout=_ANSWER_SECONDS, offline=True
    )
    try:
        result = audit(ledger, store, int(task), on_round=lambda done, _: _tell(done=done))
    except FedsenseError as error:
        _tell(error=str(error))
    else:
        _tell(result=result.model_dump(mode="json"))


def _tell(**news: object) -> None:
    print(json.dumps(news), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
