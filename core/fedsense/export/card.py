"""All that an exported model says besides its weights. Both files carry it as JSON."""

from typing import ClassVar, Literal

from fedsense.spec.published import Schema, VersionedRecord
from fedsense.spec.settings import TaskSettings
from fedsense.wire.records import Address, Cid, Digest, Record


class Provenance(Record):
    """Where to audit a model. One from a simulation has only its round."""

    chain_id: int | None = None
    contract: Address | None = None
    task: int | None = None
    round: int | None = None
    spec: Cid | None = None
    report: Cid | None = None


class Card(VersionedRecord):
    first_format: ClassVar[str] = "fedsense-export/1"

    format: Literal["fedsense-export/1", "fedsense-export/2"] = "fedsense-export/2"
    settings: TaskSettings
    # The scaler, labels and categories.
    data_schema: Schema
    # The model's input columns, in order.
    columns: tuple[str, ...]
    provenance: Provenance
    # Of the fixed-point model that the task agreed on.
    model: Cid
    model_sha256: Digest
