"""What a task's agent is doing, as it tells the app and other commands."""

from enum import StrEnum
from typing import Literal

from fedsense.wire.records import Record


class State(StrEnum):
    STARTING = "starting"
    SITTING_OUT = "sitting-out"
    RESTING = "resting"
    WAITING = "waiting"
    TRAINING = "training"
    SUBMITTED = "submitted"
    OFFLINE = "offline"
    FAILED = "failed"
    STOPPED = "stopped"
    PAUSED = "paused"
    LEFT = "left"
    REMOVED = "removed"
    OVER = "over"


_WORDS = {
    State.STARTING: "Reading your data.",
    State.SITTING_OUT: "Sitting out until you have enough readings. It is not held against you.",
    State.RESTING: "Resting. It is not held against you.",
    State.WAITING: "Waiting for the next round.",
    State.TRAINING: "Training for round {round}.",
    State.SUBMITTED: "Sent your update for round {round}, and kept its receipt.",
    State.OFFLINE: "The platform is out of reach. Trying again.",
    State.FAILED: "Stopped by a problem.",
    State.STOPPED: "Not running. `fedsense join` takes it up again.",
    State.PAUSED: "Paused. No round waits for you, and it is not held against you.",
    State.LEFT: "You left this task. What you earned stays yours.",
    State.REMOVED: "The operator removed you from this task. What you earned stays yours.",
    State.OVER: "The task is over.",
}


class Progress(Record):
    format: Literal[1] = 1
    # Of the enrolment that the agent follows.
    revision: int = -1
    pid: int | None = None
    state: State = State.STARTING
    detail: str = ""
    # That of the command line, if the state is `failed`.
    exit_status: int = 0
    round: int = 0
    # The share of this round's training that is done.
    trained: float = 0.0
    settled: int = 0
    windows: int | None = None
    problems: tuple[str, ...] = ()
    bytes_sent: int = 0

    @property
    def words(self) -> str:
        return _WORDS[self.state].format(round=self.round)
