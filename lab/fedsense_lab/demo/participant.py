"""A home for one of the demo's honest participants, as if it had joined from there."""

from pathlib import Path

import numpy as np
import polars as pl

from fedsense.round.report import LARGEST_REPORT_BYTES, Report
from fedsense.spec.data import ReadOptions
from fedsense_client import Link
from fedsense_lab.fleet import Fleet, Site
from fedsense_participant.offer import ledger_of
from fedsense_participant.participant import Invitation, Participant, follow_link


def create_participant(fleet: Fleet, link: Link, home: Path) -> Participant:
    """`link` names the task that the fleet ran. A fleet keeps no receipts, but reports do."""
    participant, invitation = Participant(home), follow_link(link)
    site = _typical(fleet, invitation)
    participant.home.adopt(site.signer, replace=True)
    _write_readings(fleet, site, data := home / "readings.csv")
    folder = participant.remember(invitation, data, ReadOptions())
    platform, task = invitation.platform, invitation.offer.task
    for each in platform.rounds(task):
        for receipt in Report.parse(platform.get(each.report, LARGEST_REPORT_BYTES)).receipts:
            if receipt.submission.author == site.address:
                folder.receipts.add(receipt)
    folder.change(ended=platform.task(task).status)
    return participant


def _typical(fleet: Fleet, invitation: Invitation) -> Site:
    """The honest participant with the median earnings."""
    honest = [site for site in fleet.active if site.attack is None]
    addresses = [site.address for site in honest]
    held = ledger_of(invitation.platform).accounts(invitation.offer.operator, addresses)
    return sorted(honest, key=lambda site: held[site.address].earned)[len(honest) // 2]


def _write_readings(fleet: Fleet, site: Site, path: Path) -> None:
    """The last step of each window that it trained on."""
    data, own = fleet.draft.definition.settings.data, site.train
    assert own.times is not None
    # A share may end with a few hours of the next airport.
    times, firsts = np.unique(own.times, return_index=True)
    rows = own.readings[own.starts[firsts] + own.window - 1]
    columns = dict(zip(data.features, rows.T, strict=False))
    pl.DataFrame({data.time[0]: times, **columns}).write_csv(path, datetime_format="%F %R")
