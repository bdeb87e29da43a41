"""Tasks that are trained and measured on a GPU, through the real services, and audited on a CPU."""

import psutil
import pytest
import torch

from fedsense.spec.published import Tolerance
from fedsense_auditor import export_bundle
from fedsense_auditor.keys import KeyFile
from fedsense_lab.runner import run_fleet
from fedsense_ops.operators import acting_as
from fedsense_ops.record import HomeRecord
from fedsense_ops.services import control
from fedsense_ops.services.run_folder import RunFolder
from tests.gpu.scenarios import SCENARIOS, fleet_of, task_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no GPU")


@pytest.fixture(scope="module")
def on_gpu(tmp_path_factory):
    """The settings of a platform whose one worker process measures everything on the GPU."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEDSENSE_DEVICE", "cuda")
        with control.running(tmp_path_factory.mktemp("gpu"), {"worker_processes": 1}) as settings:
            yield settings


def worker_process(settings):
    worker = psutil.Process(RunFolder(settings.home).processes()["worker"]["pid"])
    return worker.children(recursive=True)[-1]


@pytest.fixture
def drifts(monkeypatch):
    """Each difference between the record and an auditor's figure, as a share of the tolerance."""
    shares, allows = [0.0], Tolerance.allows

    def watched(self, recorded, measured):
        room = self.absolute + abs(measured) * self.relative // 10**6
        shares.append(abs(recorded - measured) / room)
        return allows(self, recorded, measured)

    monkeypatch.setattr(Tolerance, "allows", watched)
    return shares


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_cpu_finds_the_figures_that_a_gpu_recorded(on_gpu, name, tmp_path, monkeypatch, drifts):
    fleet, home, process = fleet_of(name, tmp_path), HomeRecord(on_gpu), worker_process(on_gpu)
    with acting_as(on_gpu, "tests") as operator:
        task = run_fleet(fleet, operator, lambda done: None).task
    key = home.task_key(home.ledger().publication(task).terms.spec)
    KeyFile(sealing=key.secret.hex()).write(tmp_path / f"{name}.key")

    monkeypatch.setenv("FEDSENSE_DEVICE", "cpu")
    audit = export_bundle(tmp_path / f"{name}.zip", home.ledger(), home.store(), task, key=key)

    print(f"{name}: the worst of {len(drifts) - 1} figures is {max(drifts):.1%} of the tolerance")
    assert (audit.ok, audit.full, audit.findings) == (True, True, ())
    # CUDA's own memory must not get the process replaced, as starting it takes seconds.
    assert process.is_running()
    print(f"The worker holds {process.memory_info().rss / 1e9:.2f} GB")


def test_by_default_only_heavy_work_takes_the_gpu_and_an_audit_needs_none(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setenv("FEDSENSE_DEVICE", "auto")
    home, on_the_gpu = ["--home", tmp_path / "home", "--json"], []
    with control.running(tmp_path / "home", {"worker_processes": 1}) as settings:
        for name in ("defence-default", "scenes"):
            file, changes = task_of(name, tmp_path)
            sets = [part for it in (*changes, "fleet.processes=2") for part in ("--set", it)]
            run = cli("run", file, *sets, *home)
            assert run.status == 0, run.stderr
            mapped = worker_process(settings).memory_maps()
            on_the_gpu.append(any(each.path.startswith("/dev/nvidia") for each in mapped))
        audit = cli("audit", run.json["task"], "--full", *home, env={"CUDA_VISIBLE_DEVICES": ""})

    assert on_the_gpu == [False, True]
    assert (audit.json["ok"], audit.json["full"]) == (True, True)
