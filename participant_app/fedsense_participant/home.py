"""A participant's part of a home: its key, and for each key its payout address and tasks."""

from pathlib import Path
from typing import Literal

from eth_utils.address import is_checksum_address, is_hex_address

from fedsense.errors import BadInputError, NotFoundError
from fedsense.files import find_home, read_or_create, write_private
from fedsense.wire.records import Address, Record
from fedsense.wire.signatures import Signer
from fedsense_participant.enrolment import TaskFolder, folder_name
from fedsense_participant.feeds.sensors import Sensors
from fedsense_participant.offer import Offer
from fedsense_participant.privacy.budget import Budget


class Profile(Record):
    format: Literal[1] = 1
    payout: Address | None = None
    backed_up: bool = False


class KeyInUseError(BadInputError):
    """The home has another key, which only its owner's word may put aside."""


class Home:
    def __init__(self, home: Path | str | None = None) -> None:
        self.path = find_home(home) / "participant"
        self._key = self.path / "key"
        self.sensors = Sensors(self.path / "sensors")
        self.budget = Budget(self.path / "privacy.json")

    @property
    def has_key(self) -> bool:
        return self._key.exists()

    @property
    def signer(self) -> Signer:
        """Made on first use."""
        secret = read_or_create(self._key, lambda: Signer.generate().secret)
        if len(secret) != 32:
            raise BadInputError(f"{self._key} is damaged: move it away, and restore a backup")
        return Signer(secret)

    @property
    def address(self) -> str:
        return self.signer.address

    def adopt(self, signer: Signer, *, replace: bool = False) -> None:
        """A key that is replaced stays in the home with its tasks, for `kept_key` to find."""
        if read_or_create(self._key, lambda: signer.secret) == signer.secret:
            return
        if not replace:
            raise KeyInUseError(f"this home already has another key, {self.address}")
        write_private(self._own / "key", self.signer.secret)
        write_private(self._key, signer.secret)

    def kept_addresses(self) -> list[str]:
        return sorted({key.parent.name for key in self.path.glob("0x*/key")} - {self.address})

    def kept_key(self, address: str) -> Signer:
        if address.lower() not in self.kept_addresses():
            raise NotFoundError(f"this home keeps no earlier key with the address {address}")
        return Signer((self.path / address.lower() / "key").read_bytes())

    @property
    def profile(self) -> Profile:
        path = self._own / "profile.json"
        return Profile.parse(path.read_bytes(), str(path)) if path.exists() else Profile()

    def set_payout(self, address: str | None) -> None:
        """Without one, claims pay the home's own key."""
        self._change_profile(payout=_payout_address(address.strip()) if address else None)

    def note_backup(self) -> None:
        self._change_profile(backed_up=True)

    def tasks(self) -> list[TaskFolder]:
        found = self._own.glob("tasks/*/enrolment.json") if self.has_key else ()
        return [TaskFolder(path.parent) for path in sorted(found)]

    def folder_for(self, offer: Offer) -> TaskFolder:
        return TaskFolder(self._own / "tasks" / folder_name(offer.domain, offer.task))

    def task(self, name: str | None = None) -> TaskFolder:
        """By its number or full name. Either may be left out where only one task could be meant."""
        joined = self.tasks()
        if name is None:
            meant = [each for each in joined if not each.enrolment().ended] or joined
        else:
            meant = [each for each in joined if name in (each.name, each.name.partition("-")[0])]
        if len(meant) > 1:
            raise BadInputError(f"say which task: {', '.join(each.name for each in meant)}")
        if not meant:
            raise NotFoundError(f"this home has joined no task {name or ''}".rstrip())
        return meant[0]

    @property
    def _own(self) -> Path:
        return self.path / self.address

    def _change_profile(self, **changes: object) -> None:
        changed = self.profile.model_copy(update=changes)
        write_private(self._own / "profile.json", changed.to_bytes())


def _payout_address(given: str) -> str:
    if not given.startswith("0x") or not is_hex_address(given):
        raise BadInputError("an address is 0x and then 40 digits and letters from a to f")
    digits = given[2:]
    if digits not in (digits.lower(), digits.upper()) and not is_checksum_address(given):
        raise BadInputError("that address fails its checksum, so it has a typo: copy it again")
    if not int(digits, 16):
        raise BadInputError("tokens sent to that address would be lost")
    return given.lower()
