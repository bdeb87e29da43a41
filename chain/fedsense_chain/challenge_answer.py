"""The coordinator's answer to a challenge: one chunk of a round's sum, redone by the contract."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from eth_abi.abi import encode
from eth_hash.auto import keccak

from fedsense.rules.aggregation import SHARE_BITS
from fedsense.wire.layout import Sizes, chunks
from fedsense.wire.model import Model
from fedsense.wire.update import SALT_BYTES, Update
from fedsense_chain.errors import RevertError
from fedsense_chain.events import SettledRound, SumUpheld
from fedsense_chain.pages import PAGE, PageProof, entry_bytes, page_proof
from fedsense_chain.records import ChallengeKey, ChallengeState, Entry
from fedsense_chain.relayer import Relayer
from fedsense_chain.sender import LARGEST_DATA

# A step uses about half this much gas, so it stays under the cap of 2**24 if prices double.
_ANSWER_GAS = 12_000_000
_OPENING_GAS, _VALUE_GAS = 30_000, 160
# What the ABI's encoding adds to a step and to an opening: fixed fields, offsets and lengths.
_STEP_BYTES, _OPENING_BYTES, _WORD = 4 + 22 * 32, 5 * 32, 32


class Opening(NamedTuple):
    leaf: bytes
    siblings: list[bytes]


class Addends(NamedTuple):
    section: int
    first: int
    end: int
    proof: PageProof
    openings: list[Opening]


def openings_per_step(sizes: Sizes, chunk: int, entries: int) -> int:
    """How many updates one transaction can open, by its gas and by its size."""
    name, _, span = chunks(sizes)[chunk]
    length, depth = len(range(sizes[name])[span]), (len(chunks(sizes)) - 1).bit_length()
    page = _padded(min(entries, PAGE) * entry_bytes(len(sizes))) + _WORD * -(-entries // PAGE)
    room = LARGEST_DATA - _STEP_BYTES - _WORD * length - page
    opening = _OPENING_BYTES + _padded(SALT_BYTES + 2 * length) + _WORD * depth
    return min(room // opening, _ANSWER_GAS // 2 // (_OPENING_GAS + _VALUE_GAS * length))


def most_transactions(sizes: Sizes, entries: int) -> int:
    """In the answer for any chunk of a round with so many entries."""
    widest = max(sizes, key=sizes.__getitem__)
    chunk = next(at for at, each in enumerate(chunks(sizes)) if each.section == widest)
    most = openings_per_step(sizes, chunk, entries)
    return 1 + sum(-(-min(entries - first, PAGE) // most) for first in range(0, entries, PAGE))


class ChallengeAnswer:
    """Holds one chunk of each model and update, and never more than one whole update."""

    def __init__(
        self,
        key: ChallengeKey,
        chunk: int,
        settled: SettledRound,
        models: tuple[Model, Model],
        load_update: Callable[[Entry], Update],
    ) -> None:
        self._key, self._chunk, self._load_update = key, chunk, load_update
        self._record, self._pages = settled.end.record, settled.packed_pages
        self._entries = settled.settlement.entries
        sizes = models[0].sizes
        self._name, self._section, self._span = chunks(sizes)[chunk]
        self._most = openings_per_step(sizes, chunk, len(self._entries))
        self._old, self._new = (each.sections[self._name][self._span].copy() for each in models)
        self._models = [
            Opening(bytes([self._section]) + values.tobytes(), model.tree.proof(chunk))
            for model, values in zip(models, (self._old, self._new), strict=True)
        ]
        self._weights = [entry.weights[self._section] for entry in self._entries]
        self._openings: dict[int, Opening] = {}
        self._sums = {0: [0] * len(self._old)}

    def steps(self, relayer: Relayer) -> Iterator[SumUpheld | None]:
        """Pauses after each update that it reads and each transaction that it sends.

        It goes on from wherever the contract has got to, whoever took it there.
        """
        for number, weight in enumerate(self._weights):
            if weight and number not in self._openings:
                self._openings[number] = self._open(self._entries[number])
                yield None
        total = self._sums_before(len(self._entries))
        change = np.array(total, object) >> SHARE_BITS
        # Checked here, so that no gas is spent on an answer whose last step would fail.
        if not np.array_equal((self._old + change).clip(-(2**31), 2**31 - 1), self._new):
            raise RevertError("SumsWrong")
        key, record = self._key, self._record
        while (first := self._resume_at(relayer)) < len(self._entries):
            arguments = (self._sums_before(first), self._addends(first))
            relayer.transact("addToSum", key, record, *arguments, gas=_ANSWER_GAS)
            yield None
        sent = relayer.transact("upholdSum", key, record, total, *self._models, gas=_ANSWER_GAS)
        yield sent.one(SumUpheld)

    def _open(self, entry: Entry) -> Opening:
        update = self._load_update(entry)
        values = update.sections[self._name].values[self._span]
        leaf = update.chunk_salt(self._chunk) + values.tobytes()
        return Opening(leaf, update.tree.proof(self._chunk))

    def _resume_at(self, relayer: Relayer) -> int:
        state = relayer.ledger.challenge(self._key.task, self._key.round, self._key.auditor)
        if not state.open:
            raise RevertError("SumsNoChallenge")
        return state.summed if self._agrees_with(state) else 0

    def _agrees_with(self, state: ChallengeState) -> bool:
        held = encode(["uint8", "int256[]"], [self._section, self._sums_before(state.summed)])
        return keccak(held).hex() == state.sums_hash

    def _sums_before(self, end: int) -> list[int]:
        start = max(known for known in self._sums if known <= end)
        sums = np.array(self._sums[start], object)
        for number in range(start, end):
            if weight := self._weights[number]:
                values = np.frombuffer(self._openings[number].leaf, "<i2", offset=SALT_BYTES)
                sums += values.astype(np.int64) * weight
        self._sums = {0: self._sums[0], end: sums.tolist()}
        return self._sums[end]

    def _addends(self, first: int) -> Addends:
        """As many entries from `first` as lie on its page and fit a transaction."""
        end = min((first // PAGE + 1) * PAGE, len(self._entries))
        weighty: Sequence[int] = [number for number in range(first, end) if self._weights[number]]
        if len(weighty) > self._most:
            end, weighty = weighty[self._most], weighty[: self._most]
        openings = [self._openings[number] for number in weighty]
        return Addends(self._section, first, end, page_proof(self._pages, first), openings)


def _padded(length: int) -> int:
    return -(-length // _WORD) * _WORD
