"""Models as deltas or with their turn, from a running platform."""

from types import SimpleNamespace

import pytest

from fedsense.api import RoundStatusQuery
from fedsense.codecs.deltas import make_delta
from fedsense.errors import BadInputError, NotFoundError
from fedsense_client.downloads import ModelDownloads
from fedsense_ops.operators import acting_as
from tests.platform.crowd import gather


@pytest.fixture(scope="module")
def played(platform):
    """A task after its first round, and one of its participants."""
    changes = {"model": {"hidden": [96, 96]}, "codec": {"name": "topk"}, "min_updates": 1}
    with acting_as(platform.settings, "deltas") as operator:
        task, [hand] = gather(operator, 1, **changes)
        hand.play(1)
        turn = hand.session.round_status(RoundStatusQuery(opened=1, settled=1))
        yield SimpleNamespace(hand=hand, old=hand.spec.initial_model, new=turn.model)
        operator.stop(task)


def download(played, monkeypatch, *, fast, session=None):
    """The new model, for someone who holds the old one, and the bytes of each answer."""
    hand, sizes = played.hand, []
    downloads, fetch = ModelDownloads(hand.platform, hand.spec), hand.platform.http.fetch
    downloads.model(played.old, hand.session)
    downloads.is_fast = fast

    def counted(*arguments, **options):
        sizes.append(len(content := fetch(*arguments, **options)))
        return content

    with monkeypatch.context() as patch:
        patch.setattr(hand.platform.http, "fetch", counted)
        return downloads.model(played.new, session or hand.session), sizes


def test_a_slow_link_gets_a_delta_and_a_fast_one_the_whole(played, monkeypatch):
    rebuilt, [delta] = download(played, monkeypatch, fast=False)
    model, [whole] = download(played, monkeypatch, fast=True)
    assert rebuilt.cid == model.cid == played.new != played.old
    assert delta < whole / 5


def test_a_delta_that_gives_another_model_is_dropped_for_the_whole(played, monkeypatch):
    old = played.hand.platform.get(played.old, 10**6)
    false = SimpleNamespace(delta=lambda *_: make_delta(old, old))
    model, sizes = download(played, monkeypatch, fast=False, session=false)
    assert (model.cid, sizes) == (played.new, [len(old)])


def test_only_the_tasks_own_models_have_deltas(played):
    spec = played.hand.platform.task(played.hand.task).spec
    for new, old in ((played.new, spec), (spec, played.old)):
        with pytest.raises(NotFoundError):
            played.hand.session.delta(new, old, 10**6)


def test_a_small_model_comes_with_the_turn_of_one_who_used_the_last(played, monkeypatch):
    hand, second = played.hand, RoundStatusQuery(opened=1, settled=1)
    downloads = ModelDownloads(hand.platform, hand.spec)
    downloads.model(played.old, hand.session)

    assert downloads.round_status(hand.session, second).model == played.new
    with monkeypatch.context() as offline:
        offline.setattr(hand.platform.http, "fetch", None)
        assert downloads.model(played.new, hand.session).cid == played.new
    assert (
        hand.session.round_status_with_model(RoundStatusQuery(opened=2, settled=1, wait=0))[1]
        == b""
    )


def test_a_model_with_another_root_than_its_turns_is_refused(played):
    hand, second = played.hand, RoundStatusQuery(opened=1, settled=1)
    downloads = ModelDownloads(hand.platform, hand.spec)
    old, turn = downloads.model(played.old, hand.session), hand.session.round_status(second)
    false = SimpleNamespace(round_status_with_model=lambda _: (turn, old.content))
    with pytest.raises(BadInputError, match="another model"):
        downloads.round_status(false, second)
