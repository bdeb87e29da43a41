"""What the contracts' refusals mean, in words."""

from collections.abc import Mapping

from fedsense.errors import FedsenseError

_REASONS = {
    "AccountsBadPayout": "tokens sent to that payout address would be lost",
    "AccountsNothingToClaim": "there is nothing to claim",
    "ERC20InsufficientAllowance": "the ledger may spend {allowance} token units, not {needed}",
    "ERC20InsufficientBalance": "{sender} has {balance} token units, and needs {needed}",
    "EntriesBadProof": "the page shown is not the round's",
    "EntriesVoidRoundJudged": "a void round may neither pay nor judge anybody",
    "FaultsAlreadyListed": "{participant} is already listed for compensation",
    "FaultsDisputesNotOver": "the task's disputes are not over yet",
    "FaultsNothingOwed": "no compensation is owed",
    "FaultsWindowClosed": "the dispute window has closed",
    "OwnableUnauthorizedAccount": "only the token's deployer can mint it",
    "ReceiptsAlreadyNoticed": "notice has already been given for this round",
    "ReceiptsNotFinished": "the task has not finished",
    "ReceiptsNotOverdue": "the coordinator still has time to settle",
    "ReceiptsRecorded": "the round records this receipt",
    "ReceiptsRoundSettled": "round {round} is settled",
    "RoundsAllUsed": "all {rounds} rounds are used; top the task up or stop it",
    "RoundsBadPage": "the entries do not fit the task's sections or the size of a page",
    "RoundsInvalidEntry": "entry {number} is not signed by its author for this round and model",
    "RoundsNotOpen": "round {round} is not open; round {open} is",
    "RoundsOutOfOrder": "the round's settlement goes on from entry {recorded}",
    "RoundsOverpaid": "a round pays at most {reward} token units",
    "RoundsTooFewUpdates": "a round with fewer than {least} updates must be void",
    "RoundsUnknownRecord": "round {round} was not settled with that record",
    "RoundsVoidChangesModel": "a void round may not change the model",
    "SumsAlreadyChallenged": "this auditor has already challenged this round",
    "SumsBadOpening": "an opened chunk does not match its Merkle root",
    "SumsNoChallenge": "no such challenge is open",
    "SumsNotAuditor": "{auditor} is not a named auditor of this task",
    "SumsNotOverdue": "the coordinator still has time to answer",
    "SumsNothingToChallenge": "the round is void, its rule is not a sum, or it has no such chunk",
    "SumsOutOfOrder": "the answer goes on from entry {summed}",
    "SumsWrong": "the weighted sum does not give the round's model",
    "TasksAlreadyGranted": "{auditor} is already an auditor of this task",
    "TasksAlreadyPublished": "this spec is already published, as task {task}",
    "TasksBadBond": "the bond must be at least {least} token units, and under 2**64",
    "TasksBadCid": "a CID has an unknown codec",
    "TasksBadTerms": "a task needs rounds, a reward, 1 to 16 sections and a window of a minute",
    "TasksNoMoreRounds": "the task already has {rounds} rounds",
    "TasksNotCoordinator": "only the task's coordinator, {coordinator}, may do this",
    "TasksNotRunning": "task {task} has ended",
    "TasksNothingToRefund": "no refund is due",
    "TasksUnknown": "there is no task {task}",
    "WeightedSumWrongLength": "the opened chunks differ in length",
    "WrongSigner": "the signature is not that of {expected} for this request",
}


class RevertError(FedsenseError):
    """A contract refused a call. `name` is that of its Solidity error."""

    def __init__(self, name: str, details: Mapping[str, object] | None = None) -> None:
        super().__init__(name, details or {})
        self.name, self.details = name, details or {}

    def __str__(self) -> str:
        reason = _REASONS.get(self.name, self.name).format_map(self.details)
        return f"the contract refused: {reason}"


class RpcError(FedsenseError):
    """A node answered with an error that is not a contract's."""


class ConflictError(FedsenseError):
    """The chain already holds something else in the place of what was to be written."""


class UnavailableError(FedsenseError):
    """A store that answers did not give the content of a CID."""
