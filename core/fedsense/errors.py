"""Failures that a user can act on. Each carries the exit status of the command line."""


class FedsenseError(Exception):
    """A failure whose message is all the user needs to see."""

    exit_status = 1


class BadInputError(FedsenseError):
    """A file, option or request is wrong."""

    exit_status = 2


class UnreachableError(FedsenseError):
    """A service is out of reach. Trying again later may work."""

    exit_status = 3
