"""The task behind each bundle."""

import random

from crowds import Classes, Recipe, Waves
from crowds import Person as P  # noqa: N817
from playing import Failing, Peers, Pruned, WithMasks, WithTwoEdges

from fedsense.rules.selection.cells import cell_at

FLIP, LABELS, NOISE = P("sign-flip"), P("label-flip"), P("noise")
SGD = {"optimizer": "sgd", "lr": 0.1, "steps": 8}
# So that attackers stay in the rounds, and their records grow.
EVERYONE = {"selection": {"threshold_percent": 0}}


def honest(count, **traits):
    return [P(**traits)] * count


def scaled(factor, *during, **traits):
    return P("scale", {"factor": factor}, during or None, **traits)


def methods(**tables):
    return {key: {"name": it} if isinstance(it, str) else it for key, it in tables.items()}


def near(latitude, longitude, **traits):
    return P(wishes={"cell": f"{cell_at(latitude, longitude, 6):x}"}, **traits)


CAMPS = [P(held=[it] * 15 + [0, 1, 2, 3]) for it in (0, 0, 0, 2, 2, 2, 1, 3)]

DEFAULT_FILTER = {
    "classifier": Recipe(
        Classes(skew=3),
        [
            *honest(5),
            P(rows=40),
            P(rows=700),
            P(away=(1, 2)),
            P("sign-flip", during=(1, 2, 3)),
            P("label-flip", during=range(2, 8)),
            P("sensor-bias", {"offset": 2}),
            scaled(2.6, 2, 4, 5),
        ],
        {"rounds": 8, "train": {"lr": 0.01, "steps": 8}} | EVERYONE,
    ),
    "forecast": Recipe(
        Waves(skew=0.4),
        [
            *honest(6),
            P(held=0.8),
            P("sign-flip", during=(3, 4)),
            P("stuck-sensor", during=(1, 2, 5)),
            P("sensor-bias", during=(2, 3, 4, 6)),
            P("noise", during=(1, 4)),
        ],
        {"rounds": 7, "train": {"lr": 0.01, "steps": 5}},
    ),
    "copiers": Recipe(
        Classes(count=3, channels=10, apart=0.4),
        [
            *honest(7, rows=60),
            P("copy", during=(2, 3, 4), rows=60),
            P("free-ride", rows=60),
            *[P("sybil", {"jitter": 0.2}, range(2, 6), rows=60)] * 3,
        ],
        {"rounds": 5, "train": SGD} | EVERYONE,
    ),
    "no-reference": Recipe(
        Classes(count=5, channels=4, skew=5),
        [*honest(6), P("sensor-bias", {"offset": 3}), LABELS, scaled(5, 1, 2)],
        {"rounds": 5} | EVERYONE,
        reference_rows=0,
    ),
    "split-crowd": Recipe(
        Classes(),
        [
            *CAMPS,
            P("sign-flip", held=[0]),
            P("noise", during=(1, 3), held=[2]),
            P("sensor-bias", {"offset": 2}, held=[1]),
            P("copy", during=(2,), held=[3]),
        ],
        {"rounds": 5, "train": SGD} | EVERYONE,
    ),
    "split-crowd-no-reference": Recipe(
        Classes(),
        [*CAMPS[1:], P("sign-flip", held=[2])],
        {"rounds": 2, "train": SGD},
        reference_rows=0,
    ),
    "no-clear-course": Recipe(
        Classes(count=10, skew=0.15),
        [*honest(7), FLIP, P("sign-flip", during=(1, 2)), LABELS],
        {"rounds": 4, "train": {"lr": 0.02, "steps": 10}} | EVERYONE,
        seed=2,
    ),
    "harmful-forecasts": Recipe(
        Waves(),
        [
            *honest(6),
            P(held=1.2),
            P("label-flip", during=(1, 2, 3)),
            P("sensor-bias", {"offset": 0.6}),
        ],
        {"rounds": 5, "train": {"lr": 0.03, "steps": 20}} | EVERYONE,
    ),
    "small-rounds": Recipe(
        Classes(count=2, channels=4),
        [
            P(faults={4: "rows"}),
            P(passes=(3,), faults={5: "root"}),
            P("nan", during=(2,), passes=(3,), faults={4: "garbage"}),
            P("scale", {"factor": 0}, (5,), passes=(3,)),
            P("sign-flip", {"factor": 3}, (1, 6), away=(2, 3)),
        ],
        {"rounds": 5, "min_updates": 2} | EVERYONE,
    ),
    "heads-only": Recipe(
        Classes(),
        [*honest(5), P("sign-flip", during=(1, 4, 5)), P("noise", during=(2, 5))],
        {"rounds": 5, "sharing": "train-all-share-head", "model": {"hidden": [16]}} | EVERYONE,
    ),
    "local-privacy": Recipe(
        Classes(count=3),
        [*honest(7, rows=300), *honest(2, attack="sign-flip", rows=300)],
        {"rounds": 7, "privacy": {"mode": "local", "epsilon": 0.45}} | EVERYONE,
    ),
    "faint-echo": Recipe(
        Classes(channels=12, apart=0.3, skew=2),
        [*honest(6, rows=40), P("free-ride", {"jitter": 0.1}, rows=40)],
        {"rounds": 5, "model": {"hidden": [12]}} | methods(codec={"name": "topk", "percent": 5}),
    ),
    # More units and reference examples than the filter looks at.
    "many-units": Recipe(
        Classes(count=3, channels=3),
        [*honest(3), P("sensor-bias", {"offset": 3})],
        {"rounds": 1, "model": {"hidden": [100]}, "data": {"reference_rows": 2100}},
        reference_rows=2100,
    ),
    # More weights than a sketch has, and inputs enough for products in bfloat16.
    "wide-model": Recipe(
        Classes(channels=4, window=64, apart=0.2),
        [*honest(3), FLIP],
        {"rounds": 2, "model": {"hidden": [33]}, "train": {"lr": 0.003, "steps": 4}}
        | methods(codec="sketch"),
        reference_rows=24,
    ),
}

FEW, TINY = Classes(count=3, channels=3), {"model": {"hidden": [4]}}

OTHER_METHODS = {
    "none-equal-stopping": Recipe(
        Waves(window=4),
        honest(3),
        {"rounds": 9, "stopping": {"patience": 2, "min_gain_percent": 30}}
        | TINY
        | methods(defence="none", payout="equal"),
    ),
    "roni-shapley-fedprox": Recipe(
        Waves(window=4),
        [*honest(4), FLIP],
        {"model": {"type": "gru", "hidden": [3]}}
        | methods(defence="roni", payout={"name": "shapley", "depth": 3}, trainer="fedprox"),
    ),
    "foolsgold-fli-int8": Recipe(
        FEW,
        [*(P(wishes={"cost": it}) for it in (5, 30, 60)), *honest(2, attack="sybil")],
        TINY | methods(defence="foolsgold", payout={"name": "fli", "cost_cap": 40}, codec="int8"),
    ),
    "roni-foolsgold-learned": Recipe(
        Classes(count=3, channels=3, skew=1),
        [*honest(4), FLIP],
        TINY | methods(defence="roni+foolsgold", payout="learned"),
    ),
    "multi-krum-menu-q-fedavg": Recipe(
        FEW,
        [*(P(wishes={"item": it}) for it in (3, 2, 1, 3)), NOISE],
        {"deadline": 60} | TINY | methods(defence="multi-krum", payout="menu", trainer="q-fedavg"),
    ),
    "median-fedcs-energy": Recipe(
        Waves(window=4),
        [FLIP, P(wishes={"watts": 20}), P(passes=(2,)), *honest(4, wishes={"watts": 2})],
        {"rounds": 4, "deadline": 50, "model": {"type": "lstm", "hidden": [2]}}
        | methods(
            defence="median",
            selection={"name": "fedcs", "places": 4},
            payout={"name": "marginal", "energy_cap": 0.5},
        ),
    ),
    "trimmed-mean-coverage-loadaboost": Recipe(
        Classes(count=3, channels=2, window=6),
        [*[near(57.1, -2.1)] * 3, near(57.4, -2.5), near(10, 10, attack="sign-flip"), P()],
        {"model": {"type": "cnn", "hidden": [3]}}
        | methods(
            defence="trimmed-mean",
            trainer="loadaboost",
            selection={
                "name": "coverage",
                "region": [57, -3, 58, -2],
                "per_cell": 2,
                "term_rounds": 2,
            },
        ),
    ),
    "fltrust-scaffold": Recipe(
        FEW,
        [*honest(3), FLIP],
        TINY | {"train": SGD} | methods(defence="fltrust", trainer="scaffold"),
    ),
    "accuracy-fedfs-places": Recipe(
        FEW,
        [P("sign-flip", {"factor": 2}), *honest(5)],
        {"rounds": 4}
        | TINY
        | methods(
            defence={"name": "accuracy-reputation", "strikes": 1},
            trainer="fedfs",
            selection={"places": 5, "spare_percent": 20},
        ),
    ),
    "multilabel-shared-examples": Recipe(
        Classes(count=3, channels=2, window=4, kind="multilabel"),
        [*honest(3), FLIP],
        {
            "rounds": 2,
            "data": {"shared_rows": 10},
            "model": {"type": "lstm-per-label", "streams": 2, "hidden": 2},
        },
    ),
    "head-local-privacy": Recipe(
        FEW,
        [*honest(4), FLIP],
        {"rounds": 7, "sharing": "head", "privacy": {"mode": "local", "epsilon": 0.4}},
    ),
    "central-adaptive": Recipe(
        FEW,
        [*honest(3), P("nan", during=(2,))],
        TINY | {"privacy": {"mode": "central", "clipping": "adaptive", "clip": 0.3}},
    ),
    "central-upload-noise": Recipe(
        FEW,
        honest(3),
        TINY | {"rounds": 2, "privacy": {"mode": "central", "upload_epsilon": 50}},
    ),
    "masks": Recipe(
        FEW,
        [*honest(9), *honest(5, passes=(8,)), P("sign-flip", {"factor": 12})],
        TINY | {"rounds": 8, "privacy": {"secure_aggregation": True}},
        play=WithMasks,
    ),
    "edges": Recipe(
        FEW,
        [*honest(6), P("sign-flip", during=(1, 3)), scaled(4, 2)],
        TINY | {"topology": "edge"},
        play=WithTwoEdges,
    ),
    "forks": Recipe(
        Classes(count=2, channels=3),
        [*honest(3), P(faults={3: "base"}), *[LABELS] * 3],
        TINY | {"rounds": 5, "topology": {"name": "forks", "merge_percent": 40}},
    ),
    "coalitions": Recipe(Waves(), [], {}, play=Peers),
    "unjudged": Recipe(
        FEW,
        [P(), P(), P(passes=(2,))],
        TINY | {"min_updates": 2} | methods(payout="fragile"),
        play=Failing,
    ),
    "pruned": Recipe(
        FEW, honest(3), TINY | {"rounds": 2, "deadline": 600, "dispute_window": 1200}, play=Pruned
    ),
}


def drawn(seed):
    """A task for the default filter, with its crowd, data and attackers drawn by lot."""
    lot = random.Random(seed)
    classes = Classes(
        count=lot.choice([2, 3, 4, 6, 10]),
        channels=lot.choice([3, 5, 8]),
        skew=lot.choice([0.05, 0.1, 0.2, 0.5, 2]),
        apart=lot.choice([0.3, 0.7, 1.5]),
    )
    source = lot.choice([classes] * 4 + [Waves(skew=lot.choice([0.2, 0.5, 0.8]))])
    attacks = {
        "sign-flip": {"factor": lot.choice([0.5, 1, 1.5])},
        "scale": {"factor": lot.uniform(2, 5)},
        "copy": {"jitter": lot.choice([0, 0.02, 0.03])},
        "sybil": {"jitter": lot.choice([0.02, 0.03, 0.2])},
        "sensor-bias": {"offset": lot.uniform(0.5, 2)},
        "label-flip": {},
        "stuck-sensor": {},
        "noise": {},
    }
    names = lot.choices([*attacks, "sign-flip", "copy", "label-flip"], k=4)
    spans = [None, None, (1,), (1, 2), (2, 3), (1, 3, 4), (2, 3, 4)]
    people = [
        *honest(6, rows=100),
        *(P(it, attacks[it], lot.choice(spans), rows=100) for it in names),
    ]
    train = lot.choice([SGD, {"lr": 0.01, "steps": 8}, {"lr": 0.05, "steps": 12}])
    return Recipe(source, people, {"rounds": 4, "train": train} | EVERYONE, seed=seed)


# The seeds whose rounds come nearest to thresholds that the tasks above leave far off.
DRAWN = {f"drawn-{seed}": drawn(seed) for seed in (1, 30, 40, 48, 53, 67, 79, 81, 89, 99)}

RECIPES = DEFAULT_FILTER | DRAWN | OTHER_METHODS
