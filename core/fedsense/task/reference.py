"""The operator's validation sample, as bytes to seal."""

import json

import numpy as np

from fedsense.data.examples import Examples
from fedsense.errors import BadInputError
from fedsense.spec.published import Schema
from fedsense.wire.tensors import Tensors, pack_tensors, unpack_tensors

FORMAT = "fedsense-reference/1"


def pack_reference(sample: Examples) -> bytes:
    # safetensors holds no text, and targets may be labels.
    targets = np.frombuffer(json.dumps(sample.targets.tolist()).encode(), np.uint8)
    arrays: Tensors = {"readings": sample.readings, "starts": sample.starts, "targets": targets}
    return pack_tensors(arrays, FORMAT)


def unpack_reference(content: bytes, schema: Schema) -> Examples:
    tensors = unpack_tensors(content, FORMAT)
    targets = json.loads(tensors["targets"].tobytes())
    # The task's kind refuses any other label that the task has not.
    if schema.labels and "" in targets:
        raise BadInputError("the reference data has examples without a label")
    return Examples(
        readings=tensors["readings"],
        starts=tensors["starts"],
        window=schema.shape[0],
        targets=np.array(targets, str if schema.labels else np.float32),
        categories=schema.categories,
    )
