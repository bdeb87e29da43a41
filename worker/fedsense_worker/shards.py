"""Spreading a round's validation losses over the workers, which share Redis and the database.

The worker that runs the round works through the shards too, and then races the others for theirs,
so a round never waits for another worker, be it slow, busy or dead.
"""

import json
import logging
import secrets
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from weakref import WeakKeyDictionary

from fedsense.rules.validation_losses import LossEvaluator, LossQuery, evaluate_locally
from fedsense.training.evaluator import Evaluator
from fedsense.wire.encryption import seal
from fedsense.wire.tensors import pack_tensors, unpack_tensors
from fedsense.wire.update import Update
from fedsense_platform.backend import Backend
from fedsense_platform.db.tables import Task
from fedsense_platform.rounds.inputs import opened_updates, reference_of

log = logging.getLogger(__name__)

_FORMAT = "fedsense-trials/1"
_KEPT_SECONDS = 3600
# How often, during a shard, to look whether another worker has finished it.
_LOOKS = 10
_MEASURED = "measured shard %s of round %d of task %d"
# For each task's reference, how many updates this process last measured in a shard's worth of time.
_PACE, _SHARD_SECONDS = WeakKeyDictionary[Evaluator, int](), 1.0
_WORTH_A_SAMPLE = 20


class ShardedBackend(Backend):
    def loss_evaluator(self, task: Task) -> LossEvaluator:
        return partial(spread, self, task)


def spread(
    backend: Backend, task: Task, reference: Evaluator, query: LossQuery, updates: Sequence[Update]
) -> list[list[float]]:

    def here(span: slice) -> list[list[float]]:
        started = perf_counter()
        part = replace(query, names=query.names[span], factors=query.factors[span])
        losses = evaluate_locally(reference, part, updates[span])
        _PACE[reference] = max(int(len(losses) * _SHARD_SECONDS / (perf_counter() - started)), 1)
        return losses

    if reference not in _PACE and len(updates) >= _WORTH_A_SAMPLE:
        here(slice(2))
    most = backend.settings.shard_updates
    size = min(_PACE.get(reference, most), most)
    # Another worker opens a shard's updates by itself.
    if len(updates) < 2 * size or not backend.methods(task.id).uploads.opens_each_update:
        return here(slice(None))
    redis, job = backend.signals.redis, f"fedsense:shards:{secrets.token_hex(8)}"
    spans = {str(at): slice(at, at + size) for at in range(0, len(updates), size)}
    # The anchor may be a mean of updates, which Redis must not be able to read.
    anchor = seal(pack_tensors(query.anchor, _FORMAT), backend.spec(task.id).task_key, _FORMAT)
    redis.hset(job, "anchor", b64encode(anchor))
    redis.expire(job, _KEPT_SECONDS)
    for shard, span in spans.items():
        described = [query.names[span], query.factors[span], query.forgive_skew, query.folds]
        redis.hset(job, shard, json.dumps(described))
        backend.signals.queue_shard(task.id, task.settled + 1, job, shard)

    def measured(shard: str, step: int) -> list[list[float]]:
        """Another worker must open a shard's updates first, so it may be the slower at it."""
        start, stop, _ = spans[shard].indices(len(updates))
        losses: list[list[float]] = []
        for at in range(start, stop, step):
            if done := redis.hget(job, f"done:{shard}"):
                return list(json.loads(done))
            losses += here(slice(at, min(at + step, stop)))
        log.info(_MEASURED, shard, task.settled + 1, task.id)
        return losses

    # Others start from the first shard, and whoever deletes a shard has claimed it.
    losses = {shard: measured(shard, size) for shard in reversed(spans) if redis.hdel(job, shard)}
    step = -(-size // _LOOKS)
    losses |= {shard: measured(shard, step) for shard in reversed(spans) if shard not in losses}
    redis.delete(job)
    return [loss for shard in spans for loss in losses[shard]]


def measure_shard(backend: Backend, task_id: int, round_number: int, job: str, shard: str) -> None:
    """Does nothing if another worker has claimed the shard."""
    redis = backend.signals.redis
    described = redis.hget(job, shard)
    if not described or not redis.hdel(job, shard) or not (sealed := redis.hget(job, "anchor")):
        return
    names, factors, forgive_skew, folds = json.loads(described)
    key = backend.task_key(backend.task(task_id))
    anchor = unpack_tensors(key.open(b64decode(sealed), _FORMAT), _FORMAT)
    contributions = opened_updates(backend, task_id, round_number, names)
    opened = {each.name: each.update for each in contributions}
    updates = [update for name in names if isinstance(update := opened[name], Update)]
    reference = reference_of(backend, task_id)
    assert reference is not None
    query = LossQuery(anchor, names, factors, forgive_skew, folds)
    losses = evaluate_locally(reference, query, updates)
    redis.hset(job, f"done:{shard}", json.dumps(losses))
    redis.expire(job, _KEPT_SECONDS)
    log.info(_MEASURED, shard, round_number, task_id)
