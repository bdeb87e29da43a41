"""The address of a platform, or an invitation to one of its tasks."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from fedsense.errors import BadInputError


@dataclass(frozen=True)
class Link:
    """`URL[/join/TASK][#invite=TOKEN&pin=FINGERPRINT]`. Browsers send nothing after the `#`."""

    platform: str
    task: int | None = None
    invitation: str | None = field(default=None, repr=False)
    # SHA-256 of the platform's certificate, where no authority vouches for it.
    fingerprint: str | None = None

    @property
    def is_local(self) -> bool:
        return _is_loopback(urlsplit(self.platform).hostname or "")

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            parts = urlsplit(url.strip())
            host, _ = parts.hostname, parts.port
        except ValueError:
            host = None
        if not host or parts.scheme not in ("http", "https"):
            raise BadInputError("expected a platform's address or an invitation, from https://")
        if parts.scheme == "http" and not _is_loopback(host):
            raise BadInputError(f"{host} is another machine, so it must be reached by https://")
        base, task = parts.path.rstrip("/"), None
        if match := re.fullmatch(r"(.*)/join/(\d{1,9})", base):
            base, task = match[1], int(match[2])
        private = dict(parse_qsl(parts.fragment))
        fingerprint = private.get("pin")
        if fingerprint and not re.fullmatch("[0-9a-f]{64}", fingerprint):
            raise BadInputError("the link is damaged or cut short: copy all of it again")
        return cls(
            f"{parts.scheme}://{parts.netloc}{base}", task, private.get("invite"), fingerprint
        )


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
