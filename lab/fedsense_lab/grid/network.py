"""An IEEE test grid from pandapower, in the DC model that a state estimator works with."""

import logging
import warnings

import numpy as np
from numpy.typing import NDArray
from pandapower import networks
from pandapower.converter.pypower import to_ppc
from pandapower.pypower.idx_brch import BR_STATUS
from pandapower.pypower.idx_bus import BUS_TYPE, PD, REF
from pandapower.pypower.idx_gen import GEN_BUS, PG
from pandapower.pypower.makeBdc import makeBdc
from scipy.stats import chi2

Matrix = NDArray[np.float64]

# In place of a branch's index, while all are in service.
INTACT = -1

_METER_ERROR = 0.01
_SMALLEST_METER_MW = 10.0
_FALSE_ALARMS = 0.01


class Network:
    """A meter gives the power into each bus, and another the flow along each branch, in MW."""

    def __init__(self, buses: int) -> None:
        # It remarks on the cases' voltage limits, which the DC model has no use for.
        logging.getLogger("pandapower").setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            self._case = to_ppc(getattr(networks, f"case{buses}")(), init="flat")
        bus, generators = self._case["bus"].real, self._case["gen"].real
        self.buses, self.branches = len(bus), len(self._case["branch"])
        self._slack = bus[:, BUS_TYPE] == REF
        self.loads: Matrix = bus[:, PD]
        self.generation = np.bincount(generators[:, GEN_BUS].astype(int), generators[:, PG], buses)
        self.generation[self._slack] += self.loads.sum() - self.generation.sum()

        usual = self.measure((self.generation - self.loads)[None], INTACT)[0]
        # The standard deviation of each meter's error.
        self.noise: Matrix = _METER_ERROR * np.maximum(np.abs(usual), _SMALLEST_METER_MW)

    @property
    def meters(self) -> list[str]:
        injections = [f"P{bus}" for bus in range(1, self.buses + 1)]
        return injections + [f"F{branch}" for branch in range(1, self.branches + 1)]

    def matrix(self, outage: int) -> Matrix:
        """H, which turns the buses' angles in radians into the meters' readings."""
        branches = self._case["branch"].copy()
        if outage != INTACT:
            branches[outage, BR_STATUS] = 0
        injections, flows, *_ = makeBdc(self._case["bus"], branches)
        stacked = np.vstack([injections.toarray(), flows.toarray()])
        return np.asarray(stacked.real * self._case["baseMVA"])

    def harmless_outages(self) -> list[int]:
        """The branches without which the grid stays in one piece."""
        ranks = (
            np.linalg.matrix_rank(self.matrix(at)[: self.buses]) for at in range(self.branches)
        )
        return [at for at, rank in enumerate(ranks) if rank == self.buses - 1]

    def measure(self, injections: Matrix, outage: int) -> Matrix:
        """The DC power flow of each row of balanced injections, as faultless meters show it."""
        matrix = self.matrix(outage)[:, ~self._slack]
        angles = np.linalg.solve(matrix[: self.buses][~self._slack], injections.T[~self._slack])
        return np.asarray((matrix @ angles).T)

    def residuals(self, readings: Matrix, outages: NDArray[np.int64]) -> Matrix:
        """The weighted squared residual that each row leaves after estimating the angles."""
        found = np.empty(len(readings))
        for outage in np.unique(outages):
            explained, _ = np.linalg.qr(self.matrix(outage)[:, ~self._slack] / self.noise[:, None])
            scaled = readings[outages == outage] / self.noise
            found[outages == outage] = np.square(scaled - scaled @ explained @ explained.T).sum(1)
        return found

    @property
    def residual_limit(self) -> float:
        """That of the usual chi-squared test, which 1% of sound rows exceed."""
        return float(chi2.isf(_FALSE_ALARMS, self.branches + 1))
