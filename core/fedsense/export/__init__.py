"""A trained model outside the platform: one file to keep, and predictions from it.

    from fedsense.export import load

    model = load("task-1.safetensors")
    print(model.predict("readings.csv", steps=6))

`ExportedModel.of(spec, model, provenance)` makes one. Its `to_bytes()` and `to_onnx()` are the two
files, and `save(path)` writes both.
"""

from fedsense.export.card import Card, Provenance
from fedsense.export.exported import ExportedModel, load

__all__ = ["Card", "ExportedModel", "Provenance", "load"]
