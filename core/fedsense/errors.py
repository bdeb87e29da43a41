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


class TooLateError(BadInputError):
    """What was asked no longer fits the state of its task or round. Nobody is to blame."""


class NoUpdateError(FedsenseError):
    """A participant has nothing for this round, which then need not wait for it."""


class UnreachableError(FedsenseError):
    """A service is out of reach. Trying again later may work."""

    exit_status = 3
