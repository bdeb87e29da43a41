"""A fleet's devices at work: on a modelled clock in `simulate`, and on the real one in `run`."""

from collections.abc import Callable, Mapping, Sequence
from time import monotonic, sleep

from fedsense.errors import TooLateError
from fedsense.learner import Contributor
from fedsense.round.methods import Methods
from fedsense.rules.checks import MethodState
from fedsense.rules.participation import Timing
from fedsense.rules.reputation import Roster
from fedsense.task.declarations import declare, with_declarations
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain
from fedsense.wire.model import Model
from fedsense.wire.update import Update
from fedsense_lab.devices import ORDINARY, Arrivals, arrivals
from fedsense_lab.fleet import Site
from fedsense_lab.partial_work import shortened

NO_LEDGER = Domain(chain_id=0, contract="0x" + "0" * 40)


class DeviceModel:
    """Stands in for the platform in `simulate`: it takes bids, and times each round."""

    def __init__(self, methods: Methods, sites: Mapping[str, Site]) -> None:
        self._methods, self._sites, self._key = methods, sites, SealingKey.generate()
        task_key = self._key.public_key
        self._declarations = {
            who: signed
            for who, site in sites.items()
            if (signed := declare(methods, site.device, site.signer, NO_LEDGER, 0, task_key))
        }

    def declared(
        self, roster: Roster, number: int, public_state: Mapping[str, MethodState]
    ) -> Roster:
        if not self._declarations:
            return roster
        return with_declarations(
            self._methods,
            roster,
            self._declarations,
            public_state,
            task=0,
            number=number,
            key=self._key,
        )

    def arrivals(
        self, selected: Sequence[str], number: int, public_state: Mapping[str, MethodState]
    ) -> Arrivals:
        methods = self._methods
        assured = methods.payout.assured(methods.round_terms(number, len(selected), public_state))
        devices = {who: self._sites[who].device for who in selected}
        deadline = methods.deadline(number, public_state)
        expected = {
            who: shortened(methods, device.timing(who, number), deadline)
            for who, device in devices.items()
            if device.accepts(assured)
        }
        return arrivals(methods, expected, deadline)


def paced(
    contributor: Contributor, site: Site, fit: Callable[[Timing], Timing] = lambda timing: timing
) -> Contributor:
    """Slows a client down to its device's speed. `fit` shortens the time for partial work."""
    pace = {"train", "upload", "dropout"}
    is_ordinary = site.device.model_dump(include=pace) == ORDINARY.model_dump(include=pace)
    return contributor if is_ordinary else _Paced(contributor, site, fit)


class _Paced:
    """A real upload cannot be slowed, so the modelled upload time is waited out before it."""

    def __init__(
        self, contributor: Contributor, site: Site, fit: Callable[[Timing], Timing]
    ) -> None:
        self._contributor, self._site, self._fit = contributor, site, fit
        self.rows = contributor.rows

    def update(self, base: Model, round_number: int) -> Update:
        began_at, timing = monotonic(), self._site.device.timing(self._site.address, round_number)
        if timing is None:
            # Unlike having no update, this is not told to the platform.
            raise TooLateError("the device dropped out")
        update = self._contributor.update(base, round_number)
        sleep(max(began_at + self._fit(timing).total_ms / 1000 - monotonic(), 0))
        return update
