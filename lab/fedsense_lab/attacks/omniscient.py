"""Attacks by those who see every honest update of the round before they send theirs."""

import numpy as np

from fedsense_lab.attacks.base import Attack, Knowledge, Vector


class LittleIsEnough(Attack):
    """ALIE: the honest mean, moved by `z` standard deviations in every coordinate."""

    z: float = 1.5

    def forge(self, knowledge: Knowledge) -> Vector:
        honest = knowledge.honest()
        return np.asarray(honest.mean(axis=0) - np.float32(self.z) * honest.std(axis=0))


class InnerProduct(Attack):
    """IPM: `factor` times the honest mean, backwards."""

    factor: float = 2.0

    def forge(self, knowledge: Knowledge) -> Vector:
        return np.asarray(knowledge.honest().mean(axis=0) * np.float32(-self.factor))


class MinMax(Attack):
    """As far back from the honest mean as it can go while no honest update is further from it
    than the two furthest are from each other."""

    def forge(self, knowledge: Knowledge) -> Vector:
        honest = knowledge.honest()
        mean = honest.mean(axis=0)
        back, offsets = -mean / np.linalg.norm(mean), honest - mean
        gram = offsets @ offsets.T
        squares, along = np.diag(gram), offsets @ back
        widest = (squares[:, None] + squares - 2 * gram).max()
        # For each honest update, the step at which the distance to it reaches the widest.
        steps = along + np.sqrt(along**2 - squares + widest)
        return np.asarray(mean + steps.min() * back)


class Fang(Attack):
    """Against trimming: each coordinate lies just outside the honest range, on the wrong side."""

    reach: float = 2.0

    def forge(self, knowledge: Knowledge) -> Vector:
        honest = knowledge.honest()
        wanted = np.sign(honest.mean(axis=0))
        edge = np.where(wanted > 0, honest.min(axis=0), honest.max(axis=0))
        beyond = np.where(edge * wanted > 0, edge / self.reach, edge * self.reach)
        return np.asarray(edge + (beyond - edge) * knowledge.rng.random(len(edge), np.float32))
