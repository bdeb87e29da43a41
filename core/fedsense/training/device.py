"""Where networks are trained and measured: FEDSENSE_DEVICE is auto, cpu or cuda."""

import os

import torch

from fedsense.errors import BadInputError


def chosen_device() -> torch.device:
    """Never call it in a process that will fork: its children could then not use the GPU."""
    name = os.environ.get("FEDSENSE_DEVICE") or "auto"
    if name not in ("auto", "cpu", "cuda"):
        raise BadInputError(f"FEDSENSE_DEVICE is {name!r}, and must be auto, cpu or cuda")
    if name != "cpu" and torch.cuda.is_available():
        # TF32 keeps three digits, so an audit on a CPU would not find the same figures.
        torch.set_float32_matmul_precision("highest")
        # cuDNN uses TF32 too, and moves a recurrent layer's weights out of the flat tensor.
        torch.backends.cudnn.enabled = False
        return torch.device("cuda")
    if name == "cuda":
        raise BadInputError(
            f"the device cuda was asked for, and torch {torch.__version__} finds no GPU here: "
            "set --device or FEDSENSE_DEVICE to auto"
        )
    return torch.device("cpu")
