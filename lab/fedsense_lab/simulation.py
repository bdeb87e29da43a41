"""A task's fleet and rules in one process, with no services."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count

from fedsense.errors import FedsenseError, NoUpdateError
from fedsense.round.select import select_participants
from fedsense.round.state import RoundInputs, ServerState
from fedsense.rules.early_stopping import Plateau
from fedsense.rules.evidence import Evidence
from fedsense.rules.participation import Participation
from fedsense.rules.reputation import Roster
from fedsense.task.draft import reference_evaluator
from fedsense.task.methods import load_methods
from fedsense.topologies import topology_of
from fedsense.wire.model import Model
from fedsense_lab.clients import Clients
from fedsense_lab.device_model import NO_LEDGER, DeviceModel
from fedsense_lab.drivers import driver_for
from fedsense_lab.drivers.star import TopologyDriver
from fedsense_lab.fleet import Fleet
from fedsense_lab.partial_work import time_for
from fedsense_lab.results import Result, RoundRecord, summarise

MOST_VOID_IN_A_ROW = 3

_OPERATOR = NO_LEDGER.contract


class StalledError(FedsenseError):
    """Round after round was void."""


def simulate(fleet: Fleet, on_round: Callable[[int], None] = lambda done: None) -> Result:
    """`on_round` is told how many rounds have counted so far."""
    records, model, driver = [], fleet.draft.model, driver_for(fleet)
    for each, model in simulate_rounds(fleet, driver=driver):  # noqa: B007 (the last is the result)
        records.append(each)
        on_round(sum(not each.decision.void for each in records))
    return driver.finished(summarise(fleet, model, records), records)


def simulate_rounds(
    fleet: Fleet, clients: Clients | None = None, driver: TopologyDriver | None = None
) -> Iterator[tuple[RoundRecord, Model]]:
    definition = fleet.draft.definition
    methods, driver = load_methods(definition), driver or driver_for(fleet, clients=clients)
    reference = reference_evaluator(definition, fleet.draft.reference)
    sites = {site.address: site for site in fleet.active}
    evidence, devices = dict.fromkeys(sites, Evidence()), DeviceModel(methods, sites)
    state, counted, void_in_a_row = ServerState(fleet.draft.model), 0, 0
    plateau = Plateau(definition.settings.stopping)
    for number in count(1):
        started = time.perf_counter()
        online = [address for address, site in sites.items() if site.online_in(number)]
        faded = {address: {_OPERATOR: evidence[address].at(counted)} for address in online}
        roster = Roster(block=0, operator=_OPERATOR, evidence=faded)
        roster = devices.declared(roster, number, state.public)
        selected = select_participants(methods, number, roster, state.public)
        timings, modelled_seconds = devices.arrivals(selected, number, state.public)
        contributions, deadline = [], methods.deadline(number, state.public)
        for address in sorted(timings):
            site = sites[address]
            if methods.trainer.partial:
                driver.clients(site).learner_of(site).has_time = time_for(site, number, deadline)
            with suppress(NoUpdateError):
                contributions.append(driver.contribution(site, state, number))
        delivered = {it.name: timings[it.name] for it in contributions}
        participation = Participation.of(number, roster, selected, delivered)
        contributions = driver.gathered(
            state, methods.uploads.simulate(number, selected, contributions)
        )
        inputs = RoundInputs(participation, contributions, reference)
        outcome, state, _ = topology_of(definition).run_round(methods, state, inputs)
        decision = outcome.decision

        void_in_a_row = void_in_a_row + 1 if decision.void else 0
        if void_in_a_row == MOST_VOID_IN_A_ROW:
            raise stalled(number, sum(len(it.members) for it in contributions), len(selected))
        if not decision.void:
            counted += 1
            plateau.observe(outcome.score)
            for verdict in decision.verdicts:
                for who in (member.address for member in verdict.members):
                    evidence[who] = evidence[who].after(verdict.conduct_of(who), counted)
        seconds = modelled_seconds if fleet.settings.devices else time.perf_counter() - started
        yield RoundRecord(number, roster, selected, decision, seconds, None), state.model
        if counted == definition.settings.rounds or plateau.is_reached:
            return


def stalled(number: int, updates: int, selected: int) -> StalledError:
    return StalledError(
        f"the task stalled after {MOST_VOID_IN_A_ROW} void rounds: in round {number}, {updates} of "
        f"{selected} selected participants sent an update, and too few were usable. "
        "Training may be diverging: try a lower train.lr"
    )
