"""The driver of coalitions: peers talk over HTTP in `run`, and by plain calls in `simulate`."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, reduce
from hashlib import sha256
from pathlib import Path

import numpy as np

from fedsense.errors import BadInputError, NoUpdateError
from fedsense.round.contribution import Contribution
from fedsense.round.state import ServerState
from fedsense.rules.integers import ONE
from fedsense.spec.seeds import generator
from fedsense.task.methods import load_methods
from fedsense.topologies.coalitions.anchors import Anchor, Card
from fedsense.topologies.coalitions.formation import neighbours
from fedsense.topologies.coalitions.gossip import Mixer
from fedsense.topologies.coalitions.grid import Profile, watts
from fedsense.topologies.coalitions.topology import coalitions_of
from fedsense.topologies.coalitions.uploads import anchored
from fedsense.topologies.coalitions.witnesses import rings_in, rounds_in
from fedsense.training.evaluator import Evaluator
from fedsense.training.problem import Problem
from fedsense.wire.model import Model
from fedsense_lab.clients import Clients
from fedsense_lab.drivers.star import TopologyDriver
from fedsense_lab.fleet import Fleet, Site
from fedsense_lab.results import Result, RoundRecord, TopologyResult
from fedsense_node.peer.peer import Peer, PeerSettings
from fedsense_node.peer.store import PeerStore
from fedsense_participant.agent import Agent


def positions(fleet: Fleet) -> dict[Site, tuple[int, int]]:
    """As the file gives them, or at random in a square whose area `fleet.spacing` implies."""
    settings, count = fleet.settings, len(fleet.sites)
    if settings.places and len(settings.places) != count:
        raise BadInputError(f"fleet.places has {len(settings.places)} for a fleet of {count}")
    side = round(settings.spacing * math.sqrt(count))
    drawn = generator(settings.seed, "places").integers(0, side + 1, (count, 2)).tolist()
    chosen = settings.places or drawn
    return {site: (east, north) for site, (east, north) in zip(fleet.sites, chosen, strict=True)}


def _in_words(costs: dict[str, dict[str, float]] | None) -> dict[str, str]:
    if costs is None:
        return {}
    return {"Costs take the target as": "load less generation, in kW"} | {
        f"Cost a day, {forecast} forecasts": f"{cost['coalitions']:.2f} ({cost['alone']:.2f} alone)"
        for forecast, cost in costs.items()
    }


class CoalitionDriver(TopologyDriver):
    def __init__(
        self, fleet: Fleet, folder: Path | None = None, clients: Clients | None = None
    ) -> None:
        if fleet.oracle:
            raise BadInputError("peers screen each other, so coalitions have no oracle defence")
        super().__init__(fleet, folder, clients)
        self._definition, self._positions = fleet.draft.definition, positions(fleet)
        self._coalitions = coalitions_of(self._definition)
        self._states = {site.address: ServerState(fleet.draft.model) for site in fleet.active}
        self._anchors: dict[str, Anchor] = {}
        self._round = 1

    def clients(self, site: Site) -> Clients:
        """Each peer starts its rounds from a model of its own, so peers share no cached updates."""
        return Clients(self.fleet)

    def contribution(self, site: Site, state: ServerState, number: int) -> Contribution:
        due = rounds_in(state.public) + 1
        if due == 1:
            card = Card(url="http://localhost:0", key="0" * 64, profile=self._profile(site))
            return anchored(site.address, len(site.train), Anchor(round=1, card=card).content)
        if due > self._round:
            self._round = due
            self._exchange(neighbours(rings_in(state.public), self._coalitions.reach), number)
        anchor = self._anchors.get(site.address)
        if anchor is None or anchor.round != due:
            raise NoUpdateError("it took no part in the round")
        return anchored(site.address, len(site.train), anchor.content)

    def agent(self, site: Site) -> Callable[..., Agent]:
        assert self.folder is not None
        east, north = self._positions[site]
        settings = PeerSettings(east=east, north=north)
        return partial(
            Peer, folder=self.folder / site.address, settings=settings, examples=site.train
        )

    def finished(self, result: Result, records: Sequence[RoundRecord]) -> Result:
        sites = {site.address: site for site in self.fleet.active}
        rings = [[sites[who] for who in ring] for ring in rings_in(records[-1].decision.tallies)]
        models = {
            site: self.model_of(site, self.fleet.draft.model)
            for site in sites.values()
            if any(site in it for it in rings)
        }
        names = [[site.name for site in ring] for ring in rings]
        costs = self._costs(rings, models)
        changes = {
            "topology": TopologyResult(groups=names, daily_cost=costs, details=_in_words(costs)),
            "model": None,
            "model_sha256": sha256(b"".join(it.content for it in models.values())).hexdigest(),
        }
        return self.scored(result, models).model_copy(update=changes)

    @cached_property
    def _mixers(self) -> dict[str, Mixer]:
        return {
            site.address: Mixer(
                load_methods(self._definition),
                site.train,
                self.clients(site).contributor(site),
                site.signer,
            )
            for site in self.fleet.active
        }

    def _exchange(self, links: Mapping[str, list[str]], number: int) -> None:
        mixers, states, due = self._mixers, self._states, self._round
        alive = [it.address for it in self.fleet.active if it.online_in(number)]
        sent = {
            who: mixers[who].signed(mixers[who].trained(states[who].model, due), due)
            for who in alive
            if who in links
        }
        for who, own in sent.items():
            heard = {other: sent[other] for other in links[who] if other in sent}
            states[who], self._anchors[who] = mixers[who].mixed(
                states[who], due, own, heard, self._anchors.get(who)
            )

    def _profile(self, site: Site) -> Profile:
        return Profile.of(site.train, *self._positions[site])

    def model_of(self, site: Site, model: Model) -> Model:
        if self.folder is None:
            return self._states[site.address].model
        return PeerStore(self.folder / site.address, self._definition.sizes).kept()[0].model

    def _costs(
        self, rings: Sequence[Sequence[Site]], models: Mapping[Site, Model]
    ) -> dict[str, dict[str, float]] | None:
        """The daily cost of trading one step ahead, at test times that all sites have."""
        tests = {site: site.test for site in models if site.test}
        stamps = {site: it.starts if it.times is None else it.times for site, it in tests.items()}
        if len(tests) < len(models) or not len(common := reduce(np.intersect1d, stamps.values())):
            return None
        problem = Problem(self._definition.settings, self._definition.data_schema)
        actual, learned, last = {}, {}, {}
        for site, test in tests.items():
            shared = test.take(np.intersect1d(stamps[site], common, return_indices=True)[1])
            last[site], actual[site] = watts(shared.targets[:, :2]).T
            learned[site] = watts(Evaluator(problem, shared).predictions(models[site].floats)[:, 0])
        profiles = {site: self._profile(site) for site in models}

        def cost(members: Sequence[Site], forecast: Mapping[Site, np.ndarray]) -> float:
            series = (np.array([of[site] for site in members]) for of in (forecast, actual))
            return self._coalitions.cost([profiles[site] for site in members], *series) / ONE

        ways = {"alone": [[site] for site in models], "coalitions": rings, "as_one": [list(models)]}
        return {
            name: {way: sum(cost(it, forecast) for it in parts) for way, parts in ways.items()}
            for name, forecast in (("learned", learned), ("persistence", last))
        }
