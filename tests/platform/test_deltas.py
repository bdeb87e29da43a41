"""Models as deltas or with the round's status, from a running platform."""

from types import SimpleNamespace

import pytest

from fedsense.api import RoundStatusQuery
from fedsense.codecs.deltas import make_delta
from fedsense.errors import BadInputError, NotFoundError
from fedsense_client.downloads import ModelDownloads
from fedsense_ops.operators import acting_as
from tests.platform.participants import task_with_participants


@pytest.fixture(scope="module")
def after_round(platform):
    """A task after its first round, and one of its participants."""
    changes = {"model": {"hidden": [96, 96]}, "codec": {"name": "topk"}, "min_updates": 1}
    with acting_as(platform.settings, "deltas") as operator:
        task, [participant] = task_with_participants(operator, 1, **changes)
        participant.send_update(1)
        status = participant.session.round_status(RoundStatusQuery(opened=1, settled=1))
        yield SimpleNamespace(
            participant=participant, old=participant.spec.initial_model, new=status.model
        )
        operator.stop(task)


def download(after_round, monkeypatch, *, fast, session=None):
    """The new model, for someone who holds the old one, and the bytes of each answer."""
    participant, sizes = after_round.participant, []
    downloads, fetch = (
        ModelDownloads(participant.platform, participant.spec),
        participant.platform.http.fetch,
    )
    downloads.model(after_round.old, participant.session)
    downloads.is_fast = fast

    def counted(*arguments, **options):
        sizes.append(len(content := fetch(*arguments, **options)))
        return content

    with monkeypatch.context() as patch:
        patch.setattr(participant.platform.http, "fetch", counted)
        return downloads.model(after_round.new, session or participant.session), sizes


def test_a_slow_link_gets_a_delta_and_a_fast_one_the_whole(after_round, monkeypatch):
    rebuilt, [delta] = download(after_round, monkeypatch, fast=False)
    model, [whole] = download(after_round, monkeypatch, fast=True)
    assert rebuilt.cid == model.cid == after_round.new != after_round.old
    assert delta < whole / 5


def test_a_delta_that_gives_another_model_is_dropped_for_the_whole(after_round, monkeypatch):
    old = after_round.participant.platform.get(after_round.old, 10**6)
    false = SimpleNamespace(delta=lambda *_: make_delta(old, old))
    model, sizes = download(after_round, monkeypatch, fast=False, session=false)
    assert (model.cid, sizes) == (after_round.new, [len(old)])


def test_only_the_tasks_own_models_have_deltas(after_round):
    spec = after_round.participant.platform.task(after_round.participant.task).spec
    for new, old in ((after_round.new, spec), (spec, after_round.old)):
        with pytest.raises(NotFoundError):
            after_round.participant.session.delta(new, old, 10**6)


def test_a_small_model_comes_with_the_status_for_one_who_used_the_last(after_round, monkeypatch):
    participant, second = after_round.participant, RoundStatusQuery(opened=1, settled=1)
    downloads = ModelDownloads(participant.platform, participant.spec)
    downloads.model(after_round.old, participant.session)

    assert downloads.round_status(participant.session, second).model == after_round.new
    with monkeypatch.context() as offline:
        offline.setattr(participant.platform.http, "fetch", None)
        assert downloads.model(after_round.new, participant.session).cid == after_round.new
    assert (
        participant.session.round_status_with_model(RoundStatusQuery(opened=2, settled=1, wait=0))[
            1
        ]
        == b""
    )


def test_a_model_with_another_root_than_the_status_names_is_refused(after_round):
    participant, second = after_round.participant, RoundStatusQuery(opened=1, settled=1)
    downloads = ModelDownloads(participant.platform, participant.spec)
    old, status = (
        downloads.model(after_round.old, participant.session),
        participant.session.round_status(second),
    )
    false = SimpleNamespace(round_status_with_model=lambda _: (status, old.content))
    with pytest.raises(BadInputError, match="another model"):
        downloads.round_status(false, second)
