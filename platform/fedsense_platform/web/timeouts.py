"""The web server's backend. It gives up on a silent store within seconds, as someone is waiting."""

from collections.abc import Mapping

from flask import g, has_request_context, request

from fedsense.errors import UnreachableError
from fedsense_chain.content import NotLocatedError
from fedsense_chain.ledger import Ledger
from fedsense_chain.pins import IpfsNode
from fedsense_chain.relayer import Relayer
from fedsense_platform.backend import Backend
from fedsense_platform.objects import Objects
from fedsense_platform.settings import Settings

PAGE_SECONDS, ACTION_SECONDS = 5, 10


class WebBackend(Backend):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._for_pages, self._for_actions = (
            _WebLedger(settings.chain_url, self.domain.contract, timeout=seconds)
            for seconds in (PAGE_SECONDS, ACTION_SECONDS)
        )
        self.objects = Objects(self.db, _WebIpfs(settings))

    @property
    def ledger(self) -> Ledger:
        """Once a request may have spent something, it waits for the outcome as a worker would."""
        if not has_request_context() or g.get("is_sending"):
            return self._for_sending
        return self._for_pages if request.method == "GET" else self._for_actions

    @ledger.setter
    def ledger(self, ledger: Ledger) -> None:
        self._for_sending = ledger

    def relayer(self) -> Relayer:
        """It asks the chain first, so a silent one is noticed before anything is sent."""
        relayer = super().relayer()
        if has_request_context():
            g.is_sending = True
        return relayer


class _WebLedger(Ledger):
    _token = ""

    @property
    def token(self) -> str:
        """Python 3.11's `cached_property` would make requests wait out the timeout one by one."""
        self._token = self._token or str(self.view("token"))
        return self._token


class _WebIpfs(IpfsNode):
    """Storing may rightly take long, so a node must first show that it answers."""

    def __init__(self, settings: Settings) -> None:
        address = settings.ipfs_url, settings.ipfs_token or None
        super().__init__(*address, offline=True)
        self._short_timeout = IpfsNode(*address, timeout=PAGE_SECONDS, offline=True)

    def get(self, cid: str, max_bytes: int) -> bytes:
        try:
            return self._short_timeout.get(cid, max_bytes)
        except NotLocatedError:
            raise UnreachableError("the platform's IPFS node does not answer") from None

    def add_named(self, by_cid: Mapping[str, bytes]) -> None:
        if by_cid:
            self._short_timeout.ping()
            super().add_named(by_cid)
