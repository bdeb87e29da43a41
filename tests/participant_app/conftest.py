import pytest

from fedsense_participant import participant
from fedsense_participant.jobs import job, manager


@pytest.fixture(autouse=True)
def _short_polls(monkeypatch):
    """The usual pauses spare an idle device, and would only make the tests wait."""
    monkeypatch.setattr(job, "_POLL_SECONDS", 0.2)
    monkeypatch.setattr(manager, "_TICK_SECONDS", 0.2)
    monkeypatch.setattr(participant, "_WATCH_SECONDS", 0.1)
