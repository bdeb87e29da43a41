"""Where the stored files are. Run as a program, it audits every bundle and prints the findings."""

import json
import sys
from pathlib import Path

from fedsense_auditor import audit_bundle
from fedsense_auditor.keys import KeyFile

STORED = Path(__file__).with_name("244385f")
PLUG_IN = Path(__file__).with_name("plug_in")
BUNDLES = {path.stem: path for path in sorted(STORED.glob("bundles/*.zip"))}
RULES_2 = Path(__file__).with_name("rules-2") / "layered.zip"
EVERY_BUNDLE = BUNDLES | {RULES_2.stem: RULES_2}


def as_released(name):
    """The head, number of rounds and outcome of each check, by the release's own audit."""
    return json.loads(EVERY_BUNDLE[name].with_suffix(".json").read_bytes())


def full_audit(name):
    key = KeyFile.read(EVERY_BUNDLE[name].with_suffix(".key")).task_key(None, 0)
    return audit_bundle(EVERY_BUNDLE[name], key=key, head=as_released(name)["head"])


if __name__ == "__main__":
    sys.path.append(str(PLUG_IN))
    print(json.dumps({name: list(map(str, full_audit(name).findings)) for name in EVERY_BUNDLE}))
