"""A short cut for evaluating many updates on a model that begins with a wide dense layer.

That layer is linear, so an update only adds its own product with the inputs, whatever model it is
added to. The product is small beside the model's, and bfloat16 is exact enough for it.
"""

from functools import partial
from itertools import islice
from typing import Self, cast
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.dlpack import from_dlpack

from fedsense.models.network import Network
from fedsense.threads import parallel_map
from fedsense.training.products import times_transposed
from fedsense.wire.layout import FRACTION_BITS, WEIGHTS, Layer
from fedsense.wire.model import Floats
from fedsense.wire.update import Update

_FEWEST_INPUTS = 256
_MOST_OUTPUTS = 1 << 23
_OUTPUTS_KEPT = 1 << 25
_UNITS_PER_THREAD = 800


class FirstLayerCache:
    def __init__(self, layer: Layer, inputs: Tensor) -> None:
        self._layer, self._inputs = layer, inputs
        # The same numbers on every machine, in the type that this one multiplies faster.
        quick = inputs.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16")
        self._rounded = inputs.bfloat16() if quick else inputs.bfloat16().float()
        # The filter and the payout rule try the same updates.
        self._products = WeakKeyDictionary[Update, Tensor]()
        # A model's matrix and product. The one that a round scores is the next round's base.
        self._last: tuple[Tensor, Tensor] | None = None

    @classmethod
    def of(cls, network: Network, passes: list[Tensor]) -> Self | None:
        module, layer = network.module, network.first_layer()
        if type(module) is not nn.Sequential or network.spans.keys() != {WEIGHTS} or not layer:
            return None
        dense = [type(each) for each in islice(module, 2)] == [nn.Flatten, nn.Linear] and layer.bias
        outputs = sum(map(len, passes)) * layer.rows
        if not dense or layer.columns < _FEWEST_INPUTS or outputs > _MOST_OUTPUTS:
            return None
        return cls(layer, torch.cat(passes).flatten(1).to(network.flat(WEIGHTS).device))

    def product(self, model: Floats) -> Tensor:
        matrix, last = self._matrix(self._on_device(model[WEIGHTS])), self._last
        if last is None or not torch.equal(last[0], matrix):
            parts = matrix.tensor_split(self._layer.rows // _UNITS_PER_THREAD + 1)
            each = parallel_map(
                partial(times_transposed, self._inputs), parts, worthwhile=len(parts) > 1
            )
            last = self._last = matrix.clone(), torch.cat(each, dim=1)
        return last[1]

    def outputs(
        self,
        network: Network,
        model: Floats,
        product: Tensor,
        update: Update | None = None,
        factor: float = 1.0,
    ) -> Tensor:
        """Those of `model + factor * update`, given the model's own `product`."""
        weights, start = network.flat(WEIGHTS), model[WEIGHTS]
        others = slice(self._layer.span.start), slice(self._layer.span.stop, None)
        if update is None:
            for span in others:
                weights[span] = torch.from_numpy(start[span])
            hidden = product + weights[self._layer.bias]
        else:
            values, exponent = update.sections[WEIGHTS]
            scale = factor * 2.0 ** (exponent - FRACTION_BITS[WEIGHTS])
            for span in others:
                weights[span] = torch.from_numpy(start[span] + values[span] * np.float32(scale))
            hidden = self._product_of(update).float()
            torch.add(product, hidden, alpha=scale, out=hidden).add_(weights[self._layer.bias])
        for layer in islice(cast(nn.Sequential, network.module), 2, None):
            hidden = layer(hidden)
        return hidden.cpu()

    def _product_of(self, update: Update) -> Tensor:
        product = self._products.get(update)
        if product is None:
            change = self._matrix(self._on_device(update.sections[WEIGHTS].values)).bfloat16()
            product = (self._rounded @ change.to(self._rounded.dtype).T).bfloat16()
            if len(self._products) * product.numel() < _OUTPUTS_KEPT:
                self._products[update] = product
        return product

    def _matrix(self, flat: Tensor) -> Tensor:
        return flat[self._layer.span].view(self._layer.rows, self._layer.columns)

    def _on_device(self, values: object) -> Tensor:
        # By DLPack, since a large round's updates are mapped read-only.
        return from_dlpack(values).to(self._inputs.device)
