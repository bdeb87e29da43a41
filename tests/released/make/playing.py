"""Playing a recipe's task with a platform's own steps, on its real chain and IPFS node."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from crowds import Crowd
from sqlalchemy import select, update

from fedsense.api import JoinRequest
from fedsense.round.contributions import seal_update
from fedsense.round.declaring import Wishes, declare
from fedsense.rules.verdicts import Reason
from fedsense.spec.seeds import generator
from fedsense.wire.cid import cid_of
from fedsense.wire.model import Model
from fedsense.wire.signing import sign_join, sign_submission
from fedsense_client import Link, Platform
from fedsense_node.edge.keys import edge_key
from fedsense_node.edge.originals import WithEdges
from fedsense_node.edge.server import Listening, at_work
from fedsense_participant.couriers.masked import Masked
from fedsense_participant.couriers.relayed import Relayed
from fedsense_platform.db.accounts import new_token, token_hash
from fedsense_platform.db.tables import Phase, Round, Seat, Task
from fedsense_platform.rounds import edges, inbox, members, publishing, retention, steering
from fedsense_worker.advancing import take_step
from tests.auditor.coordinator import PEOPLE
from tests.auditor.test_tracks import Anchoring
from tests.platform.by_hand import new_operator
from tests.platform.served import offer_of
from tests.platform.test_edges import persist


class Star:
    """`site` has the `backend`, its `url`, a `folder` and a `world`."""

    def __init__(self, site, name, recipe):
        self.site, self.backend, self.cleanup = site, site.backend, ExitStack()
        self.ledger, self.store = self.backend.ledger, self.backend.ipfs
        self.row = publishing.publish(self.backend, new_operator(self.backend), recipe.draft(name))
        self.task, self.key = self.row.id, self.backend.task_key(self.row)
        self.spec, self.rulebook = self.backend.spec(self.task), self.backend.rulebook(self.task)
        self.crowd = Crowd(name, recipe, self.rulebook)
        self.places = {signer.address: at for at, signer in enumerate(self.crowd.signers)}

    def play(self):
        for at, signer in enumerate(self.crowd.signers):
            self.join(at, signer)
        while not (row := self.backend.task(self.task)).status.is_over:
            number, asked = row.settled + 1, self.open(row.settled + 1)
            assert asked, (number, self.backend.task(self.task).note)
            content = self.backend.objects.get(row.model)
            base = Model.from_bytes(content, self.spec.sizes)
            self.send(number, base, asked, self.crowd.updates(base, number))
            self.close(number)
            assert self.backend.task(self.task).settled == number, self.backend.task(self.task).note

    def join(self, at, signer):
        backend, session = self.backend, token_hash(new_token())
        wishes = Wishes(**self.crowd.people[at].wishes)
        said = declare(self.rulebook, wishes, signer, backend.domain, self.task, self.spec.task_key)
        signature = sign_join(signer, backend.domain, task=self.task, session_hash=session)
        request = JoinRequest(session_hash=session, signature=signature, declaration=said)
        members.join(backend, self.task, request)

    def open(self, number):
        """The places in the crowd of those whom the round asks."""
        # Whoever sent the last round an update would count as online for a while.
        self.change(Round, {"settled_at": time.time() - 60}, number=number - 1)
        for who, at in self.places.items():
            if number in self.crowd.people[at].away:
                self.backend.signals.mark_offline(self.task, [who])
            else:
                self.backend.signals.mark_online(self.task, who)
        take_step(self.backend, self.task)
        with self.backend.db.reading() as session:
            seats = select(Seat.address).filter_by(task_id=self.task, round=number)
            return sorted(self.places[who] for who in session.scalars(seats))

    def send(self, number, base, asked, updates):
        rng = generator("timings", number)
        seconds = {at: (5 + 9 * at) * rng.uniform(0.7, 1.4) for at in asked}
        for at in sorted(asked, key=seconds.get):
            person, signer = self.crowd.people[at], self.crowd.signers[at]
            with self.backend.db.reading() as session:
                if session.get_one(Round, (self.task, number)).phase != Phase.OPEN:
                    return
            if number in person.passes:
                inbox.pass_round(self.backend, self.task, signer.address)
                continue
            fault, place = person.faults.get(number), (self.task, number, signer.address)
            own = self.misled(at, base, number) if fault == "base" else updates[at]
            sealed = seal_update(self.rulebook, own, self.spec.task_key, *place)
            sealed = bytes(len(sealed)) if fault == "garbage" else sealed
            submission = sign_submission(
                signer,
                self.backend.domain,
                task=self.task,
                round=number,
                base_root=base.tree.root,
                update=cid_of(sealed),
                update_root="ab" * 32 if fault == "root" else own.tree.root,
                rows=0 if fault == "rows" else self.crowd.honest[at].rows,
            )
            self.change(Round, {"opened_at": time.time() - seconds[at]}, number=number)
            inbox.receive(self.backend, submission, sealed, upload_seconds=seconds[at] / 9)

    def misled(self, at, base, number):
        first = Model.from_bytes(self.backend.objects.get(self.row.model), self.spec.sizes)
        return self.crowd.honest[at].update(first, number)

    def close(self, number):
        while self.backend.task(self.task).settled < number and take_step(self.backend, self.task):
            pass

    def change(self, table, values, **where):
        with self.backend.db.writing() as session:
            session.execute(update(table).filter_by(task_id=self.task, **where).values(values))


class Pruned(Star):
    """The first round's dispute window passes, and its updates are dropped."""

    def open(self, number):
        if number == 2:
            self.ledger.rpc.call("evm_increaseTime", int(self.spec.settings.dispute_window) + 1)
            self.ledger.rpc.call("evm_mine")
            retention.drop(self.backend, retention.expired(self.backend, 0))
            self.store.collect_garbage()
        return super().open(number)


class Failing(Star):
    """Its operator stops it on the round that its payout rule cannot play."""

    def close(self, number):
        super().close(number)
        if self.backend.task(self.task).settled < number:
            steering.stop(self.backend, self.task)
            with self.backend.db.writing() as session:
                session.execute(update(Task).filter_by(id=self.task).values(due_at=0))
            super().close(number)


class _ByCouriers(Star):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.couriers = []

    def join(self, at, signer):
        platform, offer = Platform(self.site.url), offer_of(self.backend, self.row)
        courier, session = (
            self.courier(at, platform, offer, signer),
            platform.join(self.task, signer),
        )
        self.couriers.append((courier, session))

    def open(self, number):
        for courier, session in self.couriers:
            courier.prepare(session)
        asked = super().open(number)
        # The web server must hear of the round, as it would have before any agent got its turn.
        self.backend.signals.announce(self.task)
        time.sleep(0.5)
        return asked

    def send(self, number, base, asked, updates):
        self.asked = asked
        self.senders = [at for at in asked if number not in self.crowd.people[at].passes]
        for at in self.senders:
            courier, session = self.couriers[at]
            courier.begin(session, number, base.cid)

        def deliver(at):
            courier, session = self.couriers[at]
            courier.deliver(session, number, base, updates[at], self.crowd.honest[at].rows)

        with ThreadPoolExecutor(len(self.senders)) as pool:
            list(pool.map(deliver, self.senders))


class WithMasks(_ByCouriers):
    def courier(self, at, *given):
        return Masked(*given, persist)

    def close(self, number):
        if len(self.senders) < len(self.asked):
            self.run_out_of_time(number)
        super().close(number)
        for at in self.senders:
            courier, session = self.couriers[at]
            courier.finish(session, number)
        self.run_out_of_time(number)

    def run_out_of_time(self, number):
        self.change(Round, {"deadline_at": 0}, number=number)
        super().close(number)


class WithTwoEdges(_ByCouriers):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.store, self.edges = WithEdges(self.store, is_local=True), []
        for name in "ab":
            folder = self.site.folder / f"edge-{self.task}-{name}"
            self.edges.append(edge_key(folder).auditor)
            edges.name_edge(self.backend, self.task, str(self.edges[-1]))
            working = at_work(Link(self.site.url), [self.task], folder, Listening(port=0))
            self.cleanup.enter_context(working)

    def courier(self, at, *given):
        courier = Relayed(*given, persist)
        courier.preferred = self.edges[at % 2].address
        return courier

    def close(self, number):
        while self.backend.task(self.task).settled < number:
            super().close(number)
            time.sleep(0.1)


class Peers(Anchoring):
    """A coalition whose testimony is made up, so that it gives every verdict."""

    def __init__(self, site, name, recipe):
        self.cleanup, self.started = ExitStack(), False
        super().__init__(site.world, site.backend.ipfs)
        self.started = True

    def play(self):
        if not self.started:
            return super().play()
        refused, two_faced, unheard, _, slanderer = PEOPLE

        def says(witness, author):
            if author is unheard:
                return None
            return Reason.HARMFUL if author is refused or witness is slanderer else Reason.ACCEPTED

        def shown(witness, author):
            is_second = witness is slanderer and author is two_faced
            return self.statement(author, b"other" if is_second else b"model")

        super().play()
        self.says, self.shown = says, shown
        super().play()
        return super().play()
