"""The time that each selector and payout rule takes for a round, on made-up crowds of any size."""

from collections.abc import Callable, Sequence
from functools import partial
from time import process_time
from typing import Any

from fedsense.round.pay import share_reward
from fedsense.round.select import select_participants
from fedsense.rules.checks import MethodState
from fedsense.rules.participation import Participation, Timing
from fedsense.rules.payout import PAYOUTS
from fedsense.rules.reputation import Roster
from fedsense.rules.selection import SELECTORS
from fedsense.rules.selection.cells import FINEST, cell_at
from fedsense.spec.published import Scale, Schema, TaskDefinition
from fedsense.spec.seeds import derive, generator
from fedsense.spec.settings import TaskSettings
from fedsense.task.declarations import Bid, declare, with_declarations
from fedsense.task.methods import load_methods
from fedsense.wire.encryption import SealingKey
from fedsense.wire.signatures import Signer
from fedsense_lab.device_model import NO_LEDGER

_ROUNDS = 3


def measure_crowds(sizes: Sequence[int]) -> dict[str, dict[str, float]]:
    """Milliseconds of CPU, the least of a few rounds. Appraising updates is not in it."""
    figures: dict[str, dict[str, float]] = {}
    for size in sizes:
        signers = [Signer(derive("crowd", at)) for at in range(size)]
        for name in SELECTORS.names():
            chosen = _Crowd(signers, selection={"name": name, "places": max(size // 2, 3)})
            figures.setdefault(f"selection {name}", {})[f"ms_for_{size}"] = _least(chosen.select)
        for name in PAYOUTS.names():
            paid = _Crowd(signers, payout={"name": name})
            figures.setdefault(f"payout {name}", {})[f"ms_for_{size}"] = _least(paid.pay)
    return figures


def _least(work: Callable[[int], None]) -> float:
    spent = []
    for number in range(1, _ROUNDS + 1):
        before = process_time()
        work(number)
        spent.append(process_time() - before)
    return 1000 * min(spent[1:])


class _Crowd:
    def __init__(self, signers: Sequence[Signer], **methods: dict[str, Any]) -> None:
        table = {"name": "crowd", "kind": "classify", "data": {"features": ["x"], "target": "y"}}
        definition = TaskDefinition(
            settings=TaskSettings.parse(table | methods | {"min_participants": len(signers)}),
            seed=1,
            data_schema=Schema(shape=(1, 1), inputs=Scale(centre=(0,), spread=(1,))),
            sizes={"weights": 1},
            has_reference=False,
        )
        self._methods, key, rng = (
            load_methods(definition),
            SealingKey.generate(),
            generator("crowd"),
        )
        self._people, task_key = [each.address for each in signers], key.public_key
        self._timings = {who: Timing(train_ms=int(rng.integers(60_000))) for who in self._people}
        self._worth = rng.integers(-5000, 5000, len(signers)).tolist()
        self._public_state: dict[str, MethodState] = {}
        self._declared = {}
        for signer in signers:
            cell = cell_at(rng.normal(57, 0.2), rng.normal(-2, 0.3), FINEST)
            bid = Bid(cell=f"{cell:x}", cost=rng.random(), item=int(rng.integers(1, 4)))
            if signed := declare(self._methods, bid, signer, NO_LEDGER, 0, task_key):
                self._declared[signer.address] = signed
        nothing_known: dict[str, Any] = {who: {} for who in self._people}
        self._roster = Roster(block=0, operator=NO_LEDGER.contract, evidence=nothing_known)
        self._open = partial(with_declarations, self._methods, self._roster, task=0, key=key)

    def select(self, number: int) -> None:
        methods, roster, public_state = self._methods, self._roster, self._public_state
        if self._declared:
            roster = self._open(self._declared, public_state, number=number)
        selected = select_participants(methods, number, roster, public_state)
        participation = Participation(number, {who: self._timings[who] for who in selected})
        methods.selector.remember(
            methods.settings, methods.places, selected, participation, public_state
        )

    def pay(self, number: int) -> None:
        said = {who: signed.declaration for who, signed in self._declared.items()}
        people = self._people
        participation = Participation(number, self._timings, said, selected=people)
        share_reward(self._methods, participation, people, self._worth, self._public_state)
