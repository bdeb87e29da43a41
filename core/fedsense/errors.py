"""Failures that a user can act on. Each carries the exit status of the command line."""


class FedsenseError(Exception):
    """A failure whose message is all the user needs to see."""

    exit_status = 1


class BadInputError(FedsenseError):
    """A file, option or request is wrong."""

    exit_status = 2


class NotFoundError(BadInputError):
    """There is no such task, round or object."""


class ForbiddenError(BadInputError):
    """The caller may not do this."""


class RemovedError(BadInputError):
    """A task's operator has removed this participant."""

    @classmethod
    def of_task(cls, task: int) -> "RemovedError":
        return cls(
            f"the operator of task {task} has removed you from it, and only a new invitation "
            "admits you again. What you earned stays yours, and you can still claim it"
        )


class TooLateError(BadInputError):
    """What was asked no longer fits the state of its task or round. Nobody is to blame."""


class NoUpdateError(FedsenseError):
    """A participant has nothing for this round, which then need not wait for it."""


class UnreachableError(FedsenseError):
    """A service is out of reach. Trying again later may work."""

    exit_status = 3
