"""Secure aggregation: uploads are masked, and only the sum of a group is a contribution."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

import numpy as np

from fedsense.errors import BadInputError, NoUpdateError
from fedsense.privacy.group_attribution import GroupFilter
from fedsense.privacy.groups import (
    digest_of,
    draw_groups,
    mask_group,
    mask_key_is_signed,
    unmasking_is_signed,
)
from fedsense.privacy.masked_updates import Envelope, in_units
from fedsense.privacy.masking import Ring, largest_value, part_for, quorum, unmask
from fedsense.round.contribution import Contribution
from fedsense.round.filter import Filter
from fedsense.round.group_reports import GroupReport
from fedsense.round.open import PlainUploads, Reader
from fedsense.round.report import Report, Uploads
from fedsense.rules.verdicts import Member, Reason
from fedsense.spec.needs import Need, Needs
from fedsense.upload_buffer import UploadBuffer
from fedsense.wire.encryption import SealingKey
from fedsense.wire.messages import Domain, Submission
from fedsense.wire.update import Update


class MaskedUploads(PlainUploads):
    name: ClassVar[str] = "masked"
    title: ClassVar[str] = "secure aggregation"
    opens_each_update: ClassVar[bool] = False
    needs: ClassVar[Needs] = frozenset({Need.ONE_MODEL, Need.UNCOMPRESSED, Need.WEIGHTED_MEAN})
    rules_out: ClassVar[Needs] = frozenset({Need.SINGLE_UPDATES})
    filter_caveat: ClassVar[str] = (
        "The filter sees only sums of groups, which change each round, so most hostile updates are "
        "paid."
    )

    @property
    def size(self) -> int:
        return self.definition.settings.privacy.group_size

    @cached_property
    def envelope(self) -> Envelope:
        return Envelope(self.definition.sizes, self.size)

    @cached_property
    def upload_bytes(self) -> int:
        return self.envelope.size

    @property
    def min_selected(self) -> int:
        return max(super().min_selected, self.size)

    def wrap(self, inner: Filter) -> Filter:
        return GroupFilter(inner)

    def members(self, uploads: Uploads) -> list[tuple[Member, ...]]:
        """Each group's survivors, and by themselves any whose uploads could not be read."""
        summed = [group.survivors for group in uploads.groups if group.survivors]
        rest = {each.author for each in uploads.submissions}.difference(*summed)
        return [_members(addresses) for addresses in [*summed, *([who] for who in sorted(rest))]]

    def faults(self, report: Report, domain: Domain) -> Iterator[str]:
        uploads, drawn = report.uploads, draw_groups(report.round, report.selected, self.size)
        if [group.addresses for group in uploads.groups] != drawn:
            yield "the masked groups are not those that the draw gives"
        if report.edges:
            yield "the report has edges, and the task has none"
        submissions = {each.author: each for each in uploads.submissions}
        for group in uploads.groups:
            yield from _group_faults(group, uploads, submissions, domain)

    def open(self, uploads: Uploads, read: Reader, key: SealingKey) -> list[Contribution]:
        """A group at a time, and in it an upload at a time."""
        submissions, buffer = {each.author: each for each in uploads.submissions}, UploadBuffer()
        contributions = []
        for group in uploads.groups:
            total: Ring | None = None
            shares = {}
            for submission in filter(None, map(submissions.get, group.addresses)):
                place = (uploads.task, uploads.round, submission.author)
                masked = self.envelope.open(read(submission.update), key, *place)
                if masked is None:
                    unread = _members([submission.author])
                    contributions.append(Contribution(unread, Reason.UNREADABLE))
                else:
                    total = masked.values if total is None else total + masked.values
                    shares[submission.author] = masked.shares
            if tuple(shares) != group.survivors:
                raise BadInputError("a group's survivors are not those whose uploads can be read")
            if total is not None:
                contributions.append(self._unmasked(group, total, shares, buffer))
        return contributions

    def simulate(
        self, round_number: int, selected: Sequence[str], updates: Sequence[Contribution]
    ) -> list[Contribution]:
        by_name, buffer, contributions = (
            {each.name: each.update for each in updates},
            UploadBuffer(),
            [],
        )
        for group in draw_groups(round_number, selected, self.size):
            units = {}
            for who in group:
                with suppress(NoUpdateError):
                    if isinstance(update := by_name.get(who), Update):
                        units[who] = in_units(update)
            # An agent passes, rather than mask what could wrap.
            bound = largest_value(len(group))
            units = {who: own for who, own in units.items() if np.abs(own).max() <= bound}
            members = _members(list(units))
            if len(units) >= quorum(len(group)):
                total = np.sum(list(units.values()), axis=0).astype(np.int32)
                contributions.append(self.envelope.contribution(members, total, len(group), buffer))
            elif units:
                contributions.append(Contribution(members, Reason.GROUP_TOO_SMALL))
        return contributions

    def _unmasked(
        self, group: GroupReport, masked: Ring, shares: Mapping[str, bytes], buffer: UploadBuffer
    ) -> Contribution:
        size, members, place = len(group.keys), _members(group.survivors), group.addresses.index
        if len(group.answers) < quorum(size):
            return Contribution(members, Reason.GROUP_TOO_SMALL)
        for given in group.answers:
            if given.heard != digest_of(parts_for(given.address, group, shares)):
                raise BadInputError(f"{given.address} was passed shares that nobody uploaded")
        answers = {place(each.address): bytes.fromhex(each.answer) for each in group.answers}
        total = unmask(masked, size, [place(who) for who in group.survivors], answers)
        if total is None:
            return Contribution(members, Reason.UNREADABLE)
        return self.envelope.contribution(members, total, size, buffer)


def parts_for(address: str, group: GroupReport, shares: Mapping[str, bytes]) -> list[bytes]:
    """What each survivor sent to one member, of all its `shares`."""
    place = group.addresses.index(address)
    return [part_for(shares[who], len(group.keys), place) for who in group.survivors]


def _members(addresses: Sequence[str]) -> tuple[Member, ...]:
    """One row each, whatever they signed: a sum has equal weights."""
    return tuple(Member(address=who, rows=1) for who in addresses)


def _group_faults(
    group: GroupReport, uploads: Uploads, submissions: Mapping[str, Submission], domain: Domain
) -> Iterator[str]:
    masked = mask_group(group, uploads.task, uploads.round)
    uploaded = [who for who in group.addresses if who in submissions]
    for key in group.keys:
        if not mask_key_is_signed(key, domain, uploads.task):
            yield f"the masking key of {key.address} is not signed by that participant"
    for who in uploaded:
        if submissions[who].update_root != masked.digest.hex():
            yield f"{who} masked its update with another group than the report's"
    if list(group.survivors) != [who for who in uploaded if who in group.survivors]:
        yield "a group's survivors are not members of it with receipts, in order of address"
    answered = [given.address for given in group.answers]
    if answered != [who for who in group.survivors if who in answered]:
        yield "a group's answers are not from its survivors, in order of address"
    for given in group.answers:
        if not unmasking_is_signed(domain, masked, group, given):
            yield f"{given.address} did not sign that answer, for those survivors"
