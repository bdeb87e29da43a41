"""Several models in one file, for a task that forks, and how an update says which it is for.

The main model is the file's sections, so its root and sums are what the contract checks. The
groups' models lie in the annex, which the file's CID covers.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import NamedTuple, Self

import numpy as np

from fedsense.errors import BadInputError
from fedsense.wire.model import Model
from fedsense.wire.update import Update

_VERSION = 1
# One in so many of a group trains the main model in a round.
DELEGATE_ODDS = 3
_CHOICE = struct.Struct(">BI8s")


class GroupModel(NamedTuple):
    model: Model
    # For how many rounds in a row too few have chosen it.
    idle: int = 0
    # The seed that picks its delegates in the next round, or 0 if it sends none.
    delegate_seed: int = 0


@dataclass(frozen=True, eq=False)
class ClusterModels:
    main: Model
    groups: Sequence[GroupModel]
    # Rounds that have counted.
    rounds: int = 0
    # How many groups train the main model in the next round, once the merge has begun.
    merged: int = 0
    # Whether group 0 has a model of its own. Otherwise it trains the main one.
    is_apart: bool = False

    @classmethod
    def of(cls, model: Model) -> Self:
        main = Model(model.sections)
        if model.annex is None:
            return cls(main, [GroupModel(main)])
        names = sorted(model.sizes)
        ends = np.cumsum([model.sizes[name] for name in names])
        head, rows = model.annex[:4].tolist(), model.annex[4:]
        if head[:1] != [_VERSION] or not len(rows) or len(rows) % (ends[-1] + 2):
            raise BadInputError("the model's annex does not hold groups' models")
        groups = []
        for row in rows.reshape(-1, ends[-1] + 2):
            sections = dict(zip(names, np.split(row[2:], ends[:-1]), strict=True))
            groups.append(GroupModel(Model(sections), int(row[0]), int(row[1])))
        return cls(main, groups, head[1], head[2], bool(head[3]))

    def packed(self) -> Model:
        parts = [np.array([_VERSION, self.rounds, self.merged, self.is_apart], np.int32)]
        for model, idle, seed in self.groups:
            parts.append(np.array([idle, seed], np.int32))
            parts += [values for _, values in sorted(model.sections.items())]
        return Model(self.main.sections, np.concatenate(parts))

    def home_of(self, group: int) -> int:
        """Cluster 0 is the main model, and cluster n + 1 is the model of group n."""
        return 0 if group < self.merged or not (group or self.is_apart) else group + 1

    def cluster_of(self, group: int, member: str) -> int:
        return 0 if is_delegate(member, self.groups[group].delegate_seed) else self.home_of(group)

    def model_of(self, cluster: int) -> Model:
        return self.groups[cluster - 1].model if cluster else self.main


def is_delegate(address: str, seed: int) -> bool:
    drawn = sha256(f"{seed} {address.lower()}".encode()).digest()
    return seed > 0 and int.from_bytes(drawn[:8]) % DELEGATE_ODDS == 0


class GroupChoice(NamedTuple):
    """It takes 13 of the 32 bytes of an update's salt, so the root that is signed covers it."""

    group: int
    # That group's loss on the author's readings, in millionths.
    misfit: int
    # Of the whole file that the author was given. The signed base root covers only the main model.
    tag: bytes

    @classmethod
    def on(cls, update: Update) -> Self:
        return cls(*_CHOICE.unpack_from(update.salt))

    def written_on(self, update: Update) -> Update:
        choice = _CHOICE.pack(self.group, min(max(self.misfit, 0), 2**32 - 1), self.tag)
        return replace(update, salt=choice + update.salt[_CHOICE.size :])


def tag_of(model: Model) -> bytes:
    return sha256(model.cid.encode()).digest()[:8]
