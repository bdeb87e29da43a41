"""Looking after a kubo node: whether it answers, and letting go of what it has pinned."""

from collections.abc import Set
from typing import Any

from fedsense_chain.ipfs import IpfsStore

# Only a CID of this kind can be a directory.
_DAG_PREFIX = "bafybei"
_PINS_PER_REQUEST = 100
# A node walks all that it holds before it answers.
_WALK_SECONDS = 3600


class IpfsNode(IpfsStore):
    def ping(self) -> None:
        with self._client() as client:
            client.version()

    def unpin(self, cids: Set[str]) -> None:
        """A batch is pinned as one directory, so what stays of it is first pinned by itself."""
        with self._client() as client:
            for root in client.pin.ls(type="recursive", timeout=_WALK_SECONDS)["Keys"]:
                held = _batch(client, root) or {root}
                if held & cids:
                    staying = sorted(held - cids)
                    for at in range(0, len(staying), _PINS_PER_REQUEST):
                        client.pin.add(*staying[at : at + _PINS_PER_REQUEST], offline=True)
                    client.pin.rm(root)

    def collect_garbage(self) -> None:
        """Deletes every block that is not pinned, whoever put it on the node."""
        with self._client() as client:
            client.repo.gc(quiet=True, timeout=_WALK_SECONDS)


def _batch(client: Any, root: str) -> set[str]:
    """What `add_named` put under `root`, naming each file by its CID. Empty for any other pin."""
    if not root.startswith(_DAG_PREFIX):
        return set()
    listing = client.ls(root, opts={"resolve-type": "false", "size": "false"}, offline=True)
    links = listing["Objects"][0]["Links"] or []
    ours = all(link["Name"] == link["Hash"] for link in links)
    return {link["Hash"] for link in links} if ours else set()
