"""The ONNX file: the network with the transform and scaler around it."""

import io
import logging
import tempfile
import threading
import warnings
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from fedsense.data.quantities.inference import full_turn
from fedsense.errors import BadInputError
from fedsense.export.card import Card
from fedsense.kinds import CustomOutputs, Kind
from fedsense.kinds.scaler import LARGEST_LOG, LARGEST_SCALED, measured_columns
from fedsense.spec.data import Bounds
from fedsense.wire.tensors import METADATA_KEY

_OPSET = 17
# torch's exporter keeps its state in globals.
_EXPORTING = threading.Lock()


def to_onnx(card: Card, kind: Kind, module: nn.Module, *, quantise: bool) -> bytes:
    whole, inputs, output = (
        kind.graph(module) if isinstance(kind, CustomOutputs) else _graph(card, kind, module)
    )
    content = io.BytesIO()
    with _EXPORTING, warnings.catch_warnings(action="ignore"):
        try:
            # The tracing exporter needs no further package, and keeps LSTM and GRU layers whole.
            torch.onnx.export(
                whole.eval(),
                tuple(inputs.values()),
                content,  # type: ignore[arg-type]
                dynamo=False,
                opset_version=_OPSET,
                input_names=list(inputs),
                output_names=[output],
                dynamic_axes={name: {0: "examples"} for name in (*inputs, output)},
            )
        except torch.onnx.OnnxExporterError as error:
            raise BadInputError(f"this model has no ONNX form: {error}") from None
        graph = onnx.load_from_string(content.getvalue())
        if quantise:
            graph = _quantised(graph)
    onnx.helper.set_model_props(graph, {METADATA_KEY: card.to_bytes().decode()})
    return bytes(graph.SerializeToString())


def _graph(card: Card, kind: Kind, module: nn.Module) -> tuple[nn.Module, dict[str, Tensor], str]:
    whole = _InOwnUnits(card, kind, module)
    inputs = {"readings": torch.zeros(1, *card.data_schema.shape)}
    if card.settings.data.horizon and whole.target_column is None:
        inputs["last"] = torch.zeros(1, 1)
    return whole, inputs, "predictions" if card.settings.data.horizon else "probabilities"


def _quantised(graph: onnx.ModelProto) -> onnx.ModelProto:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    # It advises, on the root logger, a preparation that these small graphs do not need.
    def quiet(record: logging.LogRecord) -> bool:
        return "quantization" not in record.pathname

    logging.root.addFilter(quiet)
    try:
        with tempfile.TemporaryDirectory() as folder:
            # Products with signed weights saturate on processors that have AVX2 and no VNNI.
            path = Path(folder, "model.onnx")
            quantize_dynamic(graph, path, weight_type=QuantType.QUInt8)
            return onnx.load(path)
    finally:
        logging.root.removeFilter(quiet)


class _InOwnUnits(nn.Module):
    """What `fedsense.kinds` does before and after the network, in operations that ONNX has."""

    def __init__(self, card: Card, kind: Kind, network: nn.Module) -> None:
        super().__init__()
        data, schema = card.settings.data, card.data_schema
        self.network = network
        self.single_label = kind.single_label
        self.is_log = data.transform == "log1p"
        self.measured = torch.tensor(measured_columns(data, schema.categories))
        self.centre = torch.tensor(schema.inputs.centre)
        self.spread = torch.tensor(schema.inputs.spread)
        self.limit = torch.tensor(schema.inputs.limit or LARGEST_SCALED)
        self.turn = full_turn(data, data.target or "")
        self.bounds = data.bounds.get(data.target or "", Bounds())
        self.target_spread = schema.target.spread[0] if schema.target else None
        self.target_column = (
            card.columns.index(data.target) if data.target in card.columns else None
        )

    def forward(self, readings: Tensor, last: Tensor | None = None) -> Tensor:
        levels = torch.where(self.measured, _log(readings), readings) if self.is_log else readings
        scaled = ((levels - self.centre) / self.spread).maximum(-self.limit).minimum(self.limit)
        outputs: Tensor = self.network(scaled)
        if self.target_spread is None:
            return outputs.softmax(dim=1) if self.single_label else outputs.sigmoid()
        if last is None:
            last = readings[:, -1, self.target_column].unsqueeze(1)
        found = last + outputs * self.target_spread
        if self.turn:
            return found - self.turn * (found / self.turn).floor()
        if self.is_log:
            level = _log(last) + outputs * self.target_spread
            found = level.sign() * (level.abs().clamp(max=LARGEST_LOG).exp() - 1)
        return found if self.bounds == Bounds() else found.clamp(self.bounds.min, self.bounds.max)


def _log(values: Tensor) -> Tensor:
    return values.sign() * values.abs().log1p()
