"""An audit that needs only a platform's address."""

from fedsense_auditor import Audit, audit
from fedsense_chain.content import Gateway
from fedsense_client import Platform
from fedsense_participant.offer import ledger_of


def audit_task(url: str, task: int) -> Audit:
    """The public checks, on the chain and IPFS as the platform at `url` relays them."""
    platform = Platform(url)
    store = Gateway(platform.link.platform, session=platform.http.session)
    return audit(ledger_of(platform), store, task)
