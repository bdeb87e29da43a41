"""A round's validation losses, spread over workers that have homes of their own."""

from itertools import count
from unittest.mock import Mock

import pytest

from fedsense.files import write_private
from fedsense.round.report import Report
from fedsense_platform.backend import Backend
from fedsense_platform.settings import Settings
from fedsense_worker import shards
from fedsense_worker.shards import ShardedBackend, measure_shard
from tests.platform.steps import complete_round, full_audit, joined_task


@pytest.fixture(scope="module")
def backend(new_backend):
    return ShardedBackend(new_backend(shard_updates=1).settings)


@pytest.fixture(scope="module")
def other_worker(backend, tmp_path_factory):
    names = ("database_url", "redis_url", "chain_url", "ipfs_url", "ipfs_token")
    shared = {name: getattr(backend.settings, name) for name in names}
    home = tmp_path_factory.mktemp("other-worker")
    write_private(home / "keys" / "relayer", backend.settings.relayer_secret())
    return Backend(Settings.remember(home, **shared))


def decision(backend, deliver):
    """Of a round in which `deliver` stands where the queue does."""
    task, participants = joined_task(backend, rounds=1, defence={})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend.signals, "queue_shard", deliver)
        complete_round(backend, task, participants)
    assert full_audit(backend, task).ok
    return Report.parse(backend.objects.get(backend.task(task.id).head)).outcome.decision


@pytest.fixture(scope="module")
def alone(backend):
    return decision(backend, lambda *shard: None)


def test_shards_measured_elsewhere_give_the_same_verdicts_and_pay(backend, other_worker, alone):
    answered = []

    def deliver(task_id, round_number, job, shard):
        measure_shard(other_worker, task_id, round_number, job, shard)
        answered.append(backend.signals.redis.hexists(job, f"done:{shard}"))

    assert decision(backend, deliver) == alone
    # Three updates, for the filter and again for the appraisal.
    assert answered == [True] * 6


def test_a_shard_whose_worker_dies_is_measured_without_waiting(backend, alone, monkeypatch):
    looks = Mock(wraps=backend.signals.redis.hget)
    monkeypatch.setattr(backend.signals.redis, "hget", looks)

    def claim_and_die(task_id, round_number, job, shard):
        if shard == "0":
            assert backend.signals.redis.hdel(job, shard)

    assert decision(backend, claim_and_die) == alone
    # Once in each of the two passes.
    assert [call.args[1] for call in looks.call_args_list].count("done:0") == 2


def test_a_few_updates_are_spread_once_they_have_proved_slow(backend, alone, monkeypatch):
    queued = []
    monkeypatch.setattr(backend.settings, "shard_updates", 100)
    monkeypatch.setattr(shards, "perf_counter", count(step=60).__next__)

    assert decision(backend, lambda *shard: queued.append(shard[-1])) == alone
    # The filter's pass showed the pace, so only the appraisal's was spread.
    assert queued == ["0", "1", "2"]
