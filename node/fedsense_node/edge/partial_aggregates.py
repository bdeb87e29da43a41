"""An edge's work in a round: from the sealed updates to a signed partial aggregate."""

from collections.abc import Mapping, Sequence

from fedsense.limits import LIMITS
from fedsense.round.edge_reports import EdgeReport, digest_of_submissions
from fedsense.round.open import PlainUploads
from fedsense.round.state import ServerState
from fedsense.rules.participation import Timing
from fedsense.task.draft import open_reference
from fedsense.topologies.edges.messages import PartialAggregate, Start, seal_sum, sum_purpose
from fedsense.topologies.edges.round import run_at_edge
from fedsense.wire.cid import cid_of
from fedsense.wire.encryption import SEAL_BYTES, SealingKey
from fedsense.wire.messages import Submission
from fedsense.wire.model import Model
from fedsense_node.edge.originals import Originals
from fedsense_node.edge.uplink import Uplink
from fedsense_participant.offer import Offer


class PartialAggregator:
    def __init__(self, offer: Offer, key: SealingKey, uplink: Uplink, originals: Originals) -> None:
        self._offer, self._key, self._uplink, self._originals = offer, key, uplink, originals
        cid = offer.spec.reference
        sealed = uplink.platform.get(cid, LIMITS.reference_bytes + SEAL_BYTES) if cid else None
        self._reference = open_reference(offer.spec, sealed, key)

    def pack(
        self,
        start: Start,
        model: Model,
        submissions: Sequence[Submission],
        timings: Mapping[str, Timing],
    ) -> tuple[PartialAggregate, bytes]:
        """Returns the signed aggregate, and the sealed sum that it names."""
        offer, key, signer, kept = self._offer, self._key, self._uplink.signer, self._originals
        submissions = sorted(submissions, key=lambda each: each.author)
        authors = [each.author for each in submissions]
        # An edge that has lost its disk starts its filter afresh, and its report shows that.
        before = start.histories if start.histories and start.histories in kept else None
        state = ServerState.opened(model, start.tallies, kept.read(before) if before else None, key)

        contributions = PlainUploads(offer.spec).open_each(submissions, kept.read, key)
        result = run_at_edge(offer.methods, state, contributions, self._reference)

        purpose = sum_purpose(offer.task, start.round, signer.address)
        sealed_sum = seal_sum(result.total, key.public_key, purpose)
        after = result.state.sealed_private(key.public_key)
        report = EdgeReport(
            task=offer.task,
            round=start.round,
            edge=signer.address,
            url=self._uplink.url,
            judged=digest_of_submissions(submissions),
            verdicts=result.verdicts,
            sum=cid_of(sealed_sum),
            histories_before=before,
            histories=kept.keep(after) if after else None,
        )
        partial = PartialAggregate(
            report=report.signed_by(signer, offer.domain),
            submissions=tuple(submissions),
            timings=tuple(timings.get(who, Timing()) for who in authors),
        )
        return partial, sealed_sum
