"""The default filter of rules version 1, as a new task may still choose it."""

from typing import ClassVar

from fedsense.rules.v1.defence import DefaultFilter


class Version1(DefaultFilter):
    title: ClassVar[str] = "The filter of version 0.1.0"
    summary: ClassVar[str] = (
        "Asks for no summary of anyone's data. It pays for some junk, and fails once a third "
        "attack."
    )
