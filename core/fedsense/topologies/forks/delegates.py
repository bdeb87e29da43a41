"""Who leaves their group for a round, to train the main model."""

from collections.abc import Sequence

from fedsense.wire.cluster_models import DELEGATE_ODDS, is_delegate

_TRIES = 64


def delegate_seeds(
    groups: Sequence[Sequence[str]], rounds: int, fewest: int, merged: int
) -> list[int]:
    """For each group's members, a seed that picks close to a third of them, or 0 for none.

    It is a seed and not a list, since the next round may select others. Every cluster keeps more
    than `fewest`, so that one absence does not cost the rest their pay.
    """
    drawn = [_fairest(members, rounds, len(members) - fewest - 1) for members in groups]
    is_enough = merged or sum(count for _, count in drawn) > fewest
    return [seed if is_enough else 0 for seed, _ in drawn]


def _fairest(members: Sequence[str], rounds: int, spare: int) -> tuple[int, int]:
    """The seed and how many it picks. Left to chance, a group may go unheard for many rounds."""
    wanted, best = min((len(members) + 1) // DELEGATE_ODDS, spare), (0, 0)
    for seed in range(rounds * _TRIES, (rounds + 1) * _TRIES):
        if best[1] >= wanted:
            break
        count = sum(is_delegate(who, seed) for who in members)
        if best[1] < count <= wanted:
            best = seed, count
    return best
