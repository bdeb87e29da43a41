"""Large products of float32 matrices."""

import torch
from torch import Tensor
from torch.nn import functional


def times_transposed(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`. On AMD's processors, torch's BLAS has half the speed of its oneDNN."""
    if left.is_cpu and torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        return functional.linear(left.to_mkldnn(), right.to_mkldnn()).to_dense()
    return left @ right.T
