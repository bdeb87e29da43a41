"""The evidence that the contract keeps about a participant for an operator.

This is the one rule written in both Python and Solidity. One set of vectors tests both.
"""

from fedsense.wire.messages import Conduct
from fedsense.wire.records import Record

# The evidence that one round adds. Each round also keeps 15/16 of what was there.
UNIT = 1 << 16
_ROUNDS_PER_STEP = 32


class Evidence(Record):
    """Good and bad conduct as they stood at `clock`, the operator's count of settled rounds."""

    good: int = 0
    bad: int = 0
    clock: int = 0

    def at(self, clock: int) -> "Evidence":
        rounds = clock - self.clock
        return Evidence(good=fade(self.good, rounds), bad=fade(self.bad, rounds), clock=clock)

    def after(self, conduct: Conduct, clock: int) -> "Evidence":
        faded = self.at(clock)
        return Evidence(
            good=faded.good + UNIT * (conduct == Conduct.GOOD),
            bad=faded.bad + UNIT * (conduct == Conduct.BAD),
            clock=clock,
        )


def fade(amount: int, rounds: int) -> int:
    """`amount * (15/16) ** rounds`, rounded down every 32 rounds so that it fits 256 bits."""
    while rounds > 0 and amount > 0:
        step = min(rounds, _ROUNDS_PER_STEP)
        amount = amount * 15**step >> 4 * step
        rounds -= step
    return amount
