"""What an agent trains on after a restart, when its readings have changed meanwhile."""

import pytest

from fedsense.errors import NoUpdateError
from fedsense.wire.model import Model
from fedsense_participant import Participant
from fedsense_participant.agent import Event, EventKind
from fedsense_participant.jobs.job import Job
from tests.participant_app.stations import Published, write_station
from tests.participant_app.test_joining import enrol


def test_new_readings_wait_for_more_across_a_restart(platform, tmp_path):
    task, me = Published(platform.settings, tmp_path), Participant(tmp_path / "home")
    data = write_station(tmp_path / "station.csv")
    header, *lines = data.read_text().splitlines(keepends=True)
    folder = enrol(me, task, data)
    spec = folder.offer.spec
    model = Model.from_bytes(folder.platform().get(spec.initial_model, 1 << 20), spec.sizes)
    task.stop()

    def restarted(hours):
        """Its rows, and the update that a platform would get by repeating the first round."""
        data.write_text("".join([header, *lines[hours]]))
        job = Job(folder, me.home.signer, me.home.budget, lambda progress: None)
        job._on_event(Event(EventKind.TRAINING, 1, seconds_left=600))
        weights = job.update(model, 1).floats()["weights"]
        return job.rows, weights.tobytes()

    first = restarted(slice(100))
    assert first[0] == 94
    assert restarted(slice(101)) == restarted(slice(163)) == first
    with pytest.raises(NoUpdateError, match="so few are new"):
        restarted(slice(60, 140))
    assert restarted(slice(164))[0] == restarted(slice(165))[0] == 158
