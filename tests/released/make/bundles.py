"""`bundles.py FOLDER [NAME ...]` writes each recipe's bundle, its task's key and its audit."""

import json
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

from playing import Star
from recipes import RECIPES

from fedsense.wire.signing import Signer
from fedsense_auditor import audit_bundle, export_bundle
from fedsense_auditor.keys import KeyFile
from fedsense_cli.services import chain, control
from fedsense_platform.backend import Backend
from fedsense_platform.settings import Settings
from fedsense_platform.setup import prepare
from tests.chain.world import World
from tests.platform.served import served


def make(site, name, folder):
    recipe, path = RECIPES[name], folder / f"{name}.zip"
    task = (recipe.play or Star)(site, name, recipe)
    with task.cleanup:
        task.play()
        live = export_bundle(path, task.ledger, task.store, task.task, key=task.key)
    result = audit_bundle(path, key=task.key, head=live.head)
    assert live.ok, live.findings
    assert result.ok, result.findings
    path.with_suffix(".key").write_bytes(KeyFile(sealing=task.key.secret.hex()).to_bytes())
    checks = {check.name: check.outcome for check in result.checks}
    found = {"head": result.head, "rounds": result.rounds, "checks": checks}
    path.with_suffix(".json").write_text(json.dumps(found) + "\n")


def main(folder, names):
    sys.path.append(str(Path(__file__).parents[1] / "plug_in"))
    with tempfile.TemporaryDirectory() as home, control.stores(Settings.load(home)) as settings:
        chain.fund(settings.chain_url, Signer(settings.relayer_secret()).address)
        prepare(settings)
        backend = Backend(settings)
        world = World(settings.chain_url, lambda who: chain.fund(settings.chain_url, who))
        with served(backend) as url:
            site = SimpleNamespace(backend=backend, url=url, folder=Path(home), world=world)
            for name in names or RECIPES:
                make(site, name, folder)
                print(name, (folder / f"{name}.zip").stat().st_size, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
