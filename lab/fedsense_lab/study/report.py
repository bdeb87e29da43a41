"""What a study reports: its trials, averaged over their seeds."""

from collections.abc import Sequence
from statistics import fmean, stdev

from fedsense.wire.records import Record
from fedsense_lab.study.trial import Score, SiteScores, Trial

ARMS = ("local", "federated", "centralised")


class Arm(Record):
    score: float
    # The standard deviation of `scores`, which has one for each seed.
    spread: float | None
    scores: list[float]
    # The rates that the search chose, and the mean of the rounds at which it stopped.
    lr: list[float]
    rounds: float
    # Up to those rounds, for all participants together.
    bytes_up: int
    bytes_down: int
    seconds: float
    cpu_seconds: float
    # The validation error after each round that was looked at.
    curve: dict[int, float]


class Participant(Record):
    name: str
    examples: int
    local: float
    federated: float
    centralised: float
    baseline: float
    # The share of its local model's error that federating takes away.
    gain: float | None
    gain_in_season: float | None


class Comparison(Record):
    partition: str
    metric: str
    baseline: float
    baseline_name: str
    local: Arm
    federated: Arm
    centralised: Arm
    participants: list[Participant]

    @property
    def arms(self) -> dict[str, Arm]:
        return {name: getattr(self, name) for name in ARMS}


def compare(partition: str, trials: Sequence[Trial]) -> Comparison:
    site_scores: dict[str, list[SiteScores]] = {}
    for site in (site for trial in trials for site in trial.site_scores):
        site_scores.setdefault(site.name, []).append(site)
    return Comparison(
        partition=partition,
        metric=trials[0].metric,
        baseline=fmean(_pooled(trial, None) for trial in trials),
        baseline_name=trials[0].baseline_name,
        participants=[_participant(own) for own in site_scores.values()],
        **{name: _arm(name, trials) for name in ARMS},
    )


def _pooled(trial: Trial, arm: str | None) -> float:
    """The mean over participants of the arm's score, or the baseline's, by their test examples."""
    scores = [site.scores_by_arm[arm].score if arm else site.baseline for site in trial.site_scores]
    return fmean(scores, [site.tested for site in trial.site_scores])


def _arm(name: str, trials: Sequence[Trial]) -> Arm:
    scores = [_pooled(trial, name) for trial in trials]
    runs = [run for trial in trials for (arm, _), run in trial.runs.items() if arm == name]
    looked_at = sorted({number for run in runs for number in run.curve})
    return Arm(
        score=fmean(scores),
        spread=stdev(scores) if len(scores) > 1 else None,
        scores=scores,
        lr=sorted({run.lr for run in runs}),
        rounds=fmean(run.rounds for run in runs),
        bytes_up=sum(run.bytes_up for run in runs) // len(trials),
        bytes_down=sum(run.bytes_down for run in runs) // len(trials),
        seconds=sum(run.seconds for run in runs) / len(trials),
        cpu_seconds=sum(run.cpu_seconds for run in runs) / len(trials),
        curve={at: fmean(run.curve[at] for run in runs if at in run.curve) for at in looked_at},
    )


def _participant(site_scores: Sequence[SiteScores]) -> Participant:
    return Participant(
        name=site_scores[0].name,
        examples=round(fmean(site.examples for site in site_scores)),
        baseline=fmean(site.baseline for site in site_scores),
        gain=_gain([site.scores_by_arm for site in site_scores]),
        gain_in_season=_gain([site.in_season for site in site_scores if site.in_season]),
        **{arm: fmean(site.scores_by_arm[arm].score for site in site_scores) for arm in ARMS},
    )


def _gain(scores_by_arm: Sequence[dict[str, Score]]) -> float | None:
    alone, together = (
        sum(each[arm].error for each in scores_by_arm) for arm in ("local", "federated")
    )
    return 1 - together / alone if alone else None
