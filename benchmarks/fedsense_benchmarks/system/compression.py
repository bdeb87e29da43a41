"""What each codec costs in time, and what a fleet's agents really send with one."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fedsense.codecs import CODECS, pack_update, unpack_update
from fedsense.codecs.deltas import apply_delta, make_delta
from fedsense.errors import BadInputError
from fedsense.task.methods import load_methods
from fedsense.wire.encryption import SEAL_BYTES
from fedsense.wire.layout import WEIGHTS
from fedsense.wire.model import Floats, Model
from fedsense_client import Platform
from fedsense_lab.fleet import Fleet
from fedsense_lab.runner import run_fleet

_FLOAT_BYTES = 4
_USUAL_CHANGE = 1e-3


def measure_codecs(sizes: Sequence[int], repeats: int) -> dict[str, Any]:
    """On random changes. Times are of the processor, so a busy machine disturbs them little."""
    figures = {}
    for size in sizes:
        weights, step = np.random.default_rng(0).standard_normal((2, size), np.float32)
        change = {WEIGHTS: step * np.float32(_USUAL_CHANGE)}
        column = {name: _codec(name, change, repeats) for name in CODECS.names()}
        old, new = (Model.from_floats({WEIGHTS: it}) for it in (weights, weights + change[WEIGHTS]))
        figures[size] = column | {"delta": _delta(old.content, new.content, repeats)}
    return {"weights": figures}


def _codec(name: str, change: Floats, repeats: int) -> dict[str, float]:
    codec, size = CODECS.build(name), len(change[WEIGHTS])
    encoder = codec.encoder()
    packed = pack_update(codec, encoder.encode(change))
    return {
        "times_smaller": _FLOAT_BYTES * size / (len(packed) + SEAL_BYTES),
        "encode_ms": _best_ms(lambda: pack_update(codec, encoder.encode(change)), repeats),
        "decode_ms": _best_ms(lambda: unpack_update(codec, packed, {WEIGHTS: size}), repeats),
    }


def _delta(old: bytes, new: bytes, repeats: int) -> dict[str, float]:
    delta = make_delta(old, new)
    return {
        "times_smaller": len(new) / len(delta),
        "encode_ms": _best_ms(lambda: make_delta(old, new), repeats),
        "decode_ms": _best_ms(lambda: apply_delta(old, delta), repeats),
    }


def _best_ms(work: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return 1000 * min(seconds)


def measure_uploads(
    fleet: Fleet, platform: Platform, on_round: Callable[[int], None]
) -> dict[str, Any]:
    """Counts every byte of every request that an agent makes, from joining to its last poll."""
    if fleet.settings.processes > 1:
        raise BadInputError("bytes are counted in one process: leave fleet.processes out")
    operator, sent = threading.current_thread(), []

    def count(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "http.client.send" and threading.current_thread() is not operator:
            sent.append(len(arguments[1]))

    sys.addaudithook(count)
    result = run_fleet(fleet, platform, on_round)
    definition = fleet.draft.definition
    sealed = load_methods(definition).uploads.upload_bytes
    each = sum(sent) / (sum(result.upload_bytes) / sealed)
    return {
        result.metric: f"{result.score:.4f}",
        "honest_rejected": result.honest_rejected,
        "sealed_update_bytes": sealed,
        "bytes_sent_for_each_update": each,
        "times_smaller_than_float32": _FLOAT_BYTES * definition.sizes[WEIGHTS] / each,
    }
