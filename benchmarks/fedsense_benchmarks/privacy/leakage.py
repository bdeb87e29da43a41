"""What the product's own updates give away in each privacy mode, on a task file's fleet.

Each attack is scored as if it knew which of its guesses are right, which flatters it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedsense.data.examples import Examples, concatenate
from fedsense.errors import BadInputError
from fedsense.learner import Learner
from fedsense.privacy.masked_updates import in_units
from fedsense.privacy.masking import Masker, MaskGroup, Ring, part_for, unmask
from fedsense.round.contribution import Contribution
from fedsense.round.run import run_round
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.participation import Participation
from fedsense.rules.verdicts import Member
from fedsense.spec.seeds import generator
from fedsense.spec.settings import TaskSettings
from fedsense.spec.task_file import read_task_file
from fedsense.task.draft import Draft
from fedsense.task.methods import load_methods
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.layout import EVIDENCE, FRACTION_BITS, WEIGHTS
from fedsense.wire.update import Update
from fedsense_benchmarks.privacy.inversion import RECOVERED, correlations
from fedsense_benchmarks.privacy.inversion_attacks import Matrix, divide_by_bias
from fedsense_lab.drafts import with_settings
from fedsense_lab.fleet import Fleet, assemble_fleet
from fedsense_lab.simulation import simulate

_MODES = {"plain": "none", "local": "local", "central": "central", "masked": "none"}
_GROUP = 5
_UNIT = 2.0 ** -FRACTION_BITS[WEIGHTS]


class View(NamedTuple):
    """What one observer sees of a participant's round, as a change to the weights."""

    seen: str
    change: Matrix


@dataclass(frozen=True)
class Inversion:
    mode: str
    seen: str
    # Means over inputs: the share that were recovered, and the best guess's correlation.
    recovered: float
    correlation: float
    # The same for inputs that nobody trained on: what guessing achieves.
    chance: float
    original: Matrix
    guess: Matrix

    @property
    def figures(self) -> dict[str, Any]:
        return {name: it for name, it in vars(self).items() if not isinstance(it, np.ndarray)}


class LeakageAttacks:
    """Every member trains on half of its examples. The other half are the non-members."""

    def __init__(self, file: Path, overrides: Sequence[str]) -> None:
        fleet = assemble_fleet(read_task_file(file, overrides), simulated=True, all_take_part=True)
        sections = fleet.draft.definition.sizes.keys() - set(EVIDENCE)
        if len(fleet.active) < _GROUP or sections != {WEIGHTS}:
            raise BadInputError(
                f"the study needs {_GROUP} participants, and a model of weights alone"
            )
        self._outside: list[Examples] = []
        sites = []
        for site in fleet.active:
            order = generator(fleet.settings.seed, site.address).permutation(len(site.train))
            inside, outside = map(site.train.take, np.array_split(order, 2))
            sites.append(replace(site, train=inside))
            self._outside.append(outside)
        self._fleet = replace(fleet, sites=sites)
        definition = fleet.draft.definition
        self._problem = Problem(definition.settings, definition.data_schema)
        self._network = self._problem.network()

    def inversions(self, epsilon: float, batch: int) -> list[Inversion]:
        """At the attack's best: one step of SGD on a few examples, with all of epsilon spent.

        The floor is off, so that this shows what noise and masks do alone.
        """
        train = {"optimizer": "sgd", "lr": 0.1, "batch_size": batch, "steps": 1}
        held = [site.train.take(slice(batch)) for site in self._fleet.sites]
        centre = self._inputs(concatenate(self._outside)).mean(axis=0)
        scored: dict[tuple[str, str], list[tuple[Matrix, Matrix, Matrix]]] = {}
        for mode in _MODES:
            draft = self._draft(mode, epsilon, rounds=1, train=train)
            for at, view in _views(mode, draft, held, has_floor=False):
                guesses = divide_by_bias(self._network, view.change, len(centre))
                if not len(guesses):
                    raise BadInputError("the inversion needs a model whose first layer is dense")
                inputs, others = self._inputs(held[at]), self._inputs(self._outside[at])[:batch]
                own = correlations(inputs - centre, guesses - centre)
                chance = correlations(others - centre, guesses - centre)
                found = (own.max(axis=1), chance.max(axis=1), guesses[own[0].argmax()])
                scored.setdefault((mode, view.seen), []).append(found)
        shape, original = self._problem.schema.shape, self._inputs(held[0])[0]
        inversions = []
        for (mode, seen), each in scored.items():
            best, chance = (np.concatenate([it[part] for it in each]) for part in (0, 1))
            figures = float(np.mean(best >= RECOVERED)), float(best.mean()), float(chance.mean())
            pictures = (original.reshape(shape), each[0][2].reshape(shape))
            inversions.append(Inversion(mode, seen, *figures, *pictures))
        return inversions

    def membership(self, epsilon: float) -> Iterator[dict[str, Any]]:
        """Guesses that an example was trained on if a change lowers its loss by much."""
        held, start = [site.train for site in self._fleet.sites], self._fleet.draft.model
        for mode in _MODES:
            draft = self._draft(mode, epsilon)
            areas: dict[str, list[float]] = {}
            for at, view in _views(mode, draft, held):
                areas.setdefault(view.seen, []).append(self._area(at, view.change))
            areas.pop("the model", None)
            result = simulate(self._with(draft, mode))
            assert result.model is not None
            learnt = result.model.floats[WEIGHTS] - start.floats[WEIGHTS]
            areas["the last model"] = [self._area(at, learnt) for at in range(len(held))]
            for seen, each in areas.items():
                area = float(np.mean(each))
                yield {"mode": mode, "seen": seen, "auc": area, "score": result.score}

    def _draft(self, mode: str, epsilon: float, **changes: Any) -> Draft:
        """No filter, so that every mode learns from every member."""
        draft = self._fleet.draft
        table = draft.definition.settings.model_dump(mode="json")
        if not table["train"]["steps"]:
            rows, train = len(self._fleet.sites[0].train), table["train"]
            steps = -(-rows // train["batch_size"]) * (train["epochs"] or 1)
            table["train"] |= {"steps": steps, "epochs": None}
        table["data"]["min_windows"] = 1
        table |= {"defence": {"name": "none"}, "payout": {"name": "equal"}, "min_updates": 1}
        privacy = {"mode": _MODES[mode], "epsilon": epsilon}
        table["privacy"] |= privacy | {"secure_aggregation": False}
        return with_settings(draft, **dict(TaskSettings.parse(table | changes)))

    def _with(self, draft: Draft, mode: str) -> Fleet:
        masks = {"secure_aggregation": mode == "masked"}
        privacy = draft.definition.settings.privacy.model_copy(update=masks)
        return replace(self._fleet, draft=with_settings(draft, privacy=privacy))

    def _inputs(self, examples: Examples) -> Matrix:
        return self._problem.kind.dataset(examples).inputs().flatten(1).double().numpy()

    def _area(self, at: int, change: Matrix) -> float:
        """The chance that a member outranks a non-member: 0.5 is a coin's."""
        from scipy.stats import mannwhitneyu

        before = self._fleet.draft.model.floats
        after = {WEIGHTS: (before[WEIGHTS] + change).astype(np.float32)}
        gains = []
        for examples in (self._fleet.sites[at].train, self._outside[at]):
            tried = Evaluator(self._problem, examples)
            targets = tried.dataset.targets
            old, new = (tried.kind.losses(tried.outputs(it), targets) for it in (before, after))
            gains.append(((old + 1e-9).log() - (new + 1e-9).log()).numpy())
        return float(mannwhitneyu(*gains).statistic) / len(gains[0]) / len(gains[1])


def _views(
    mode: str, draft: Draft, held: Sequence[Examples], *, has_floor: bool = True
) -> Iterator[tuple[int, View]]:
    """Of the first round, for each participant in turn."""
    addresses = [f"0x{at + 1:040x}" for at in range(len(held))]
    learners = [Learner(draft.definition, *each) for each in zip(held, addresses, strict=True)]
    if not has_floor:
        for learner in learners:
            learner.floor_training = None
    updates = [learner.update(draft.model, 1) for learner in learners]
    if mode == "masked":
        for first in range(0, len(updates) - _GROUP + 1, _GROUP):
            masked, total = _mask_and_sum(updates[first : first + _GROUP])
            for at, vector in enumerate(masked, first):
                yield at, View("the upload", vector.view(np.int32) * _UNIT)
                yield at, View("the group's sum", total * _UNIT / _GROUP)
        return
    for at, update in enumerate(updates):
        yield at, View("the upload", update.floats()[WEIGHTS])
    given = [
        Contribution([Member(address=address, rows=learner.rows)], update)
        for address, learner, update in zip(addresses, learners, updates, strict=True)
    ]
    methods = load_methods(draft.definition.model_copy(update={"has_reference": False}))
    inputs = RoundInputs(Participation(selected=addresses), given)
    state = run_round(methods, ServerState(draft.model), inputs).state
    step = state.model.floats[WEIGHTS] - draft.model.floats[WEIGHTS]
    for at in range(len(updates)):
        yield at, View("the model", step)


def _mask_and_sum(updates: Sequence[Update]) -> tuple[list[Ring], NDArray[np.int32]]:
    """One group's whole exchange: what the coordinator receives, and learns."""
    maskers, size = [Masker() for _ in updates], len(updates)
    group = MaskGroup(1, 1, [masker.public_key for masker in maskers])
    masked = [each.mask(group, in_units(own)) for each, own in zip(maskers, updates, strict=True)]
    answers = {
        place: masker.answer({at: part_for(it.shares, size, place) for at, it in enumerate(masked)})
        for place, masker in enumerate(maskers)
    }
    vectors = [each.values for each in masked]
    total = unmask(np.sum(vectors, axis=0, dtype=np.uint32), size, range(size), answers)
    assert total is not None
    return vectors, total
