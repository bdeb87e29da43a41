"""What a topology with more than one model cannot be combined with."""

from fedsense.errors import BadInputError
from fedsense.spec.settings import TaskSettings

# The others keep state for one model, or need one view of all that a round brought.
_TRAINERS = ("fedavg", "fedprox")
_PAYOUTS = ("marginal", "shapley", "equal")


def expect_plain_methods(settings: TaskSettings, because: str) -> None:
    """`because` goes on from "the topology ..."."""
    unfit = {
        f"the {settings.trainer.name} trainer": settings.trainer.name not in _TRAINERS,
        f"the {settings.payout.name} payout": settings.payout.name not in _PAYOUTS,
        f"the {settings.selection.name} selection": settings.selection.name != "reputation",
        "sharing only the head": settings.sharing != "all",
        "secure aggregation": settings.privacy.secure_aggregation,
        "stopping early": settings.stopping.patience is not None,
    }
    topology = f"the {settings.topology.name} topology"
    for method, is_chosen in unfit.items():
        if is_chosen:
            raise BadInputError(f"{topology} {because}, so it cannot be used with {method}")
