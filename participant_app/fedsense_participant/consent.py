"""What a person agrees to by joining, in plain words. The app and the command line both show it."""

from collections.abc import Sequence

from fedsense.privacy.floor import fewest_examples, floor_of
from fedsense.topologies import topology_of
from fedsense.wire.amounts import format_amount
from fedsense.wire.layout import DATA_SKETCH, PROBE, model_size
from fedsense.wire.records import Record
from fedsense_participant.offer import Offer
from fedsense_participant.privacy.visibility import (
    anyone_sees,
    count_sent,
    holders_see,
    privacy_guarantees,
)
from fedsense_participant.rewards.bid import how_it_pays, what_is_declared
from fedsense_participant.uploaders import uploader_for

_SPANS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
_EVIDENCE = {
    PROBE: "To show that your data is real, each update carries averages of your examples, also by "
    "label if they have any. Anyone can see how large, steady and predictable your readings are.",
    DATA_SKETCH: "To show that your data is your own, each update carries a fingerprint of it. "
    "With that, the operator could recognise a file of yours that it already holds.",
}


class Consent(Record):
    pays: list[str]
    needs: list[str]
    leaves: list[str]
    readers: list[str]
    privacy: list[str]
    auditors: tuple[str, ...]

    @property
    def sections(self) -> dict[str, list[str]]:
        return {
            "What it pays": self.pays,
            "What it needs": self.needs,
            "What leaves this machine": self.leaves,
            "Who can read it": self.readers,
            "What it costs your privacy": self.privacy,
        }


def consent_to(offer: Offer, auditors: Sequence[str]) -> Consent:
    notices = topology_of(offer.spec).notices
    return Consent(
        pays=[*_pays(offer), *how_it_pays(offer.methods), *notices.pay],
        needs=_needs(offer),
        leaves=[*(notices.leaves or _leaves(offer)), *what_is_declared(offer.methods)],
        readers=[*(notices.readers or _readers(offer, auditors)), *notices.also_public],
        privacy=privacy_guarantees(offer.spec),
        auditors=tuple(auditors),
    )


def in_words(seconds: float) -> str:
    """The largest unit that gives a whole number: "90 minutes", "1 hour"."""
    unit, size = next((span for span in _SPANS if seconds % span[1] == 0), _SPANS[-1])
    return f"{seconds / size:,g} {unit}{'' if seconds == size else 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _pays(offer: Offer) -> list[str]:
    settings = offer.spec.settings
    return [
        f"Up to {format_amount(settings.reward)} tokens a round for {settings.rounds:,} rounds "
        "and any that the operator adds, shared among those whose updates are accepted.",
        "A contract holds the tokens already. You can claim yours at any time, with no fee.",
        "A refused update earns nothing, and a harmful one costs reputation. Being offline or "
        "short of data is not held against you.",
        "The operator can remove you from the task. What you have earned by then stays yours.",
    ]


def _needs(offer: Offer) -> list[str]:
    settings = offer.spec.settings
    data, train = settings.data, settings.train
    floor, needed = floor_of(offer.spec), fewest_examples(offer.spec)
    if data.format == "table":
        named = [
            f"{name} ({data.units[name]})" if name in data.units else name for name in data.measured
        ]
        pace = f", at least every {in_words(data.step).removeprefix('1 ')}" if data.step else ""
        readings = f"Readings of {listed(named)}{pace}."
        steps = data.window + data.horizon
        fewest = max(
            steps + (needed - 1) * data.stride, floor.readings + data.horizon if floor else 0
        )
        enough = (
            f"At least {needed:,} windows, each a run of {steps:,} readings. With no "
            f"gaps, {in_words(fewest * data.step) if data.step else f'{fewest:,} rows'} give that."
        )
    else:
        readings = f"Labelled examples in {data.format} files."
        enough = f"At least {needed:,} of them."
    epochs = train.epochs or 1
    passes = f"{epochs} pass{'es' if epochs > 1 else ''} over your data"
    work = f"{train.steps:,} training steps" if train.steps else passes
    return [
        readings,
        enough,
        f"One processor core or a GPU, for {work} a round on a model of "
        f"{model_size(offer.spec.sizes):,} numbers, within {in_words(settings.deadline)}.",
    ]


def _leaves(offer: Offer) -> list[str]:
    sent = ["your key's address", "its signature"]
    claim = offer.methods.trainer.claim
    count, size = count_sent(offer.methods), offer.methods.uploads.upload_bytes
    return [
        f"One encrypted update a round, of {size:,} bytes: how training on your readings changed "
        "the model.",
        f"With it, {listed([*sent, count] if count else sent)}.",
        *_summary(offer),
        *([f"A figure that anyone can see: {claim}."] if claim else []),
        "The platform sees your network address, when you are online, and where your claims go.",
        "Your readings, file names and column names never leave.",
    ]


def _summary(offer: Offer) -> list[str]:
    return [words for section, words in _EVIDENCE.items() if section in offer.spec.sizes]


def _readers(offer: Offer, auditors: Sequence[str]) -> list[str]:
    named = (
        f"So can the auditors whom the operator has named: {listed(auditors)}. It may name more."
        if auditors
        else "So can any auditor whom the operator names. It has named none so far."
    )
    others = uploader_for(offer.methods).other_readers
    return [holders_see(offer.methods), f"{named} {others}".rstrip(), anyone_sees(offer.methods)]
