"""A plug-in method runs wherever its needs are met, and is refused by name where they are not."""

from collections import Counter
from typing import ClassVar

import pytest

from fedsense.codecs.int16 import Int16
from fedsense.errors import BadInputError
from fedsense.rules.checks.roni import RoniCheck
from fedsense.rules.defences.unfiltered import Unfiltered
from fedsense.rules.participation import Participation
from fedsense.rules.payout.equal import Equal
from fedsense.rules.payout.rule import PayoutRule
from fedsense.rules.selection.by_reputation import ByReputation
from fedsense.spec.needs import Need
from fedsense.task.methods import load_methods
from fedsense.topologies import topology_of
from fedsense.topologies.forks.clusters import CLUSTER
from fedsense.training.trainers.plain import Plain
from fedsense.wire.amounts import TOKEN
from tests.core.plug_ins import ROUNDS, SITES, TOPOLOGIES, install, simulated
from tests.core.tasks import bare_methods, contributions, run_on, update


class Holding(Plain):
    """Leaves the model's first weights as they are."""

    held: int = 1

    def prepare(self, training):
        training.penalties.append(lambda: training.gradient[: self.held].zero_())


class Seniority(PayoutRule):
    """A token for each round in which someone has been paid."""

    def assured(self, terms):
        return [TOKEN]

    def pay(self, context, public_state):
        rounds = public_state.setdefault("seniority", {})
        rounds |= {who: rounds.get(who, 0) + 1 for who in context.payees}
        return [TOKEN * rounds[who] for who in context.payees]


class Resting(ByReputation):
    """After the first round, whoever has been asked most often sits one out."""

    def select(self, context):
        asked = context.public_state.get("asked", {})
        ranked = sorted(context.standings, key=lambda who: (asked.get(who, 0), who))
        return ranked[:-1] if asked else ranked

    def remember(self, settings, places, selected, participation, public_state):
        asked = public_state.setdefault("asked", {})
        asked |= {who: asked.get(who, 0) + 1 for who in selected}


class Appraising(Equal):
    def appraise(self, context, scales):
        return context.norms


class OnlyWithReference(Unfiltered):
    def checks(self, has_reference):
        return [RoniCheck()] if has_reference else []


class Rounding(Int16):
    def quantise(self, change):
        return super().quantise({name: values.round(1) for name, values in change.items()})


class Exact(Int16):
    compresses: ClassVar[bool] = False


MINE = {"trainer": Holding, "payout": Seniority, "selection": Resting}
CHOSEN = {family: {"name": "mine"} for family in MINE}
CENTRAL = {"mode": "central"}


@pytest.fixture(autouse=True)
def _installed(monkeypatch, tmp_path):
    install(
        monkeypatch,
        tmp_path,
        trainer={"mine": Holding},
        payout={"mine": Seniority, "appraising": Appraising},
        selection={"mine": Resting},
        defence={"mine": OnlyWithReference},
        codec={"rounding": Rounding, "exact": Exact},
    )


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_a_trainer_a_payout_and_a_selector_each_take_effect_and_replay(topology, tmp_path):
    chosen = CHOSEN | {"trainer": {"name": "mine", "held": 5}}
    fleet, records, models = simulated(tmp_path, topology, **chosen)
    definition, first = fleet.draft.definition, fleet.draft.model.sections["weights"]

    for model in models:
        moved = model.sections["weights"] != first
        assert not moved[:5].any()
        assert moved[5:].any()

    paid, asked, state = Counter(), Counter(), {}
    for record in records:
        decision = record.decision
        accepted = [verdict for verdict in decision.verdicts if verdict.accepted]
        paid.update(verdict.name for verdict in accepted)
        asked.update(record.selected)
        assert [it.pay for it in accepted] == [(TOKEN * paid[it.name],) for it in accepted]
        assert (decision.tallies["seniority"], decision.tallies["asked"]) == (paid, asked)

        participation = Participation(record.number, selected=record.selected)
        given = (load_methods(definition), state, decision.verdicts, decision.worth, participation)
        assert topology_of(definition).replay_decision(*given) == decision
        state = decision.tallies

    assert max(paid.values()) == ROUNDS
    assert [len(record.selected) for record in records] == [SITES] + [SITES - 1] * (ROUNDS - 1)
    assert min(asked.values()) == ROUNDS - 1
    verdicts = [verdict for record in records for verdict in record.decision.verdicts]
    clusters = {it.measurement.exact.get(CLUSTER) for it in verdicts if it.accepted}
    assert (len(clusters) > 1) == (topology == "forks")


@pytest.mark.parametrize("family", MINE)
@pytest.mark.parametrize(
    ("need", "changes", "cause"),
    [
        (Need.ONE_MODEL, {"topology": "forks"}, "the forks topology has several"),
        (Need.ONE_MODEL, {"topology": "coalitions"}, "the coalitions topology has several"),
        (Need.UPDATES_AT_COORDINATOR, {"topology": "edge"}, "under the edge topology none does"),
        (Need.UPDATES_AT_COORDINATOR, {"topology": "coalitions"}, "under the coalitions topology"),
        (
            Need.SINGLE_UPDATES,
            {"privacy": {"secure_aggregation": True}},
            "secure aggregation shows",
        ),
        (Need.TIMINGS, {"privacy": {"mode": "local"}}, "local privacy keeps them off"),
    ],
)
def test_a_declared_need_that_is_not_met_is_refused_naming_both(
    family, need, changes, cause, monkeypatch
):
    monkeypatch.setattr(MINE[family], "needs", frozenset({need}))

    bare_methods(**CHOSEN)
    with pytest.raises(BadInputError, match=f"^the mine {family} needs .*, and {cause}"):
        bare_methods(**CHOSEN | changes)


@pytest.mark.parametrize(
    ("changes", "refusal"),
    [
        ({"payout": {"name": "appraising"}}, "the appraising payout publishes what it measures"),
        ({"defence": "mine"}, "the mine defence publishes what it measures"),
        ({"codec": {"name": "rounding"}}, "upload_epsilon needs .*, and the rounding codec"),
    ],
)
def test_central_privacy_refuses_what_a_plug_in_does_without_declaring_it(changes, refusal):
    definition = bare_methods(**changes).definition
    private = bare_methods(privacy=CENTRAL | {"upload_epsilon": 500}).settings
    chosen = {family: getattr(definition.settings, family) for family in changes}
    changed = {"settings": private.model_copy(update=chosen), "has_reference": True}

    with pytest.raises(BadInputError, match=refusal):
        load_methods(definition.model_copy(update=changed))


def test_under_central_privacy_plug_ins_change_no_noise_and_see_nothing_of_an_update():
    privacy = CENTRAL | {"upload_epsilon": 500}
    mine = bare_methods(privacy=privacy, codec={"name": "exact"}, defence="mine", **CHOSEN)
    usual = contributions([update([5, -3], 4), update([1, 2], 9)])
    odd = contributions([update([0, 0]), update([32767, -32767], 15)])

    decision, state = run_on(mine, usual)

    assert state.model.cid == run_on(bare_methods(privacy=privacy), usual)[1].model.cid
    assert decision == run_on(mine, odd)[0]
