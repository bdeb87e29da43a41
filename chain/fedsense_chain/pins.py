"""Looking after a kubo node: whether it answers, what it lacks, and letting go of pins."""

from collections.abc import Iterable, Set
from typing import Any

from fedsense.wire.cid import cid_to_bytes
from fedsense_chain.ipfs import IpfsStore

# Only a CID of this kind can be a directory.
_DAG_PREFIX = "bafybei"
_RAW_PREFIX = "bafkrei"
_CIDS_PER_REQUEST = 100
# A node walks all that it holds before it answers.
_WALK_SECONDS = 3600


class IpfsNode(IpfsStore):
    def ping(self) -> None:
        with self._client() as client:
            client.version()

    def missing(self, cids: Iterable[str]) -> set[str]:
        """Those of which the node lacks any block. It lists its blocks, and reads no content."""
        with self._client() as client:
            listed = client.unstable.refs.local(timeout=_WALK_SECONDS)
            # A node that others use too may hold blocks under other hash functions.
            held = (each["Ref"] for each in listed if each["Ref"].startswith(_RAW_PREFIX))
            return _incomplete(client, set(cids), {_hash(ref) for ref in held})

    def unpin(self, cids: Set[str]) -> None:
        """A batch is pinned as one directory, so what stays of it is first pinned by itself."""
        with self._client() as client:
            for root in client.pin.ls(type="recursive", timeout=_WALK_SECONDS)["Keys"]:
                held = _batch(client, root) or {root}
                if held & cids:
                    for staying in _requests(held - cids):
                        client.pin.add(*staying, offline=True)
                    client.pin.rm(root)

    def collect_garbage(self) -> None:
        """Deletes every block that is not pinned, whoever put it on the node."""
        with self._client() as client:
            client.repo.gc(quiet=True, timeout=_WALK_SECONDS)


def _batch(client: Any, root: str) -> set[str]:
    """What `add_named` put under `root`, naming each file by its CID. Empty for any other pin."""
    if not root.startswith(_DAG_PREFIX):
        return set()
    links = _links(client, [root])[root]
    ours = all(link["Name"] == link["Hash"] for link in links)
    return {link["Hash"] for link in links} if ours else set()


def _incomplete(client: Any, cids: set[str], held: Set[bytes]) -> set[str]:
    absent = {cid for cid in cids if _hash(cid) not in held}
    parts = {
        cid: {link["Hash"] for link in links}
        for large in _requests(cid for cid in cids - absent if cid.startswith(_DAG_PREFIX))
        for cid, links in _links(client, large).items()
    }
    lost = _incomplete(client, set().union(*parts.values()), held) if parts else set()
    return absent | {cid for cid, own in parts.items() if own & lost}


def _hash(cid: str) -> bytes:
    """A node lists every block as raw, whatever its kind."""
    return cid_to_bytes(cid)[2:]


def _links(client: Any, cids: list[str]) -> dict[str, list[dict[str, Any]]]:
    # ipfshttpclient's `ls` takes one path.
    options = {"resolve-type": "false", "size": "false"}
    [listing] = client._client.request("/ls", cids, decoder="json", opts=options, offline=True)
    return {each["Hash"]: each["Links"] or [] for each in listing["Objects"]}


def _requests(cids: Iterable[str]) -> list[list[str]]:
    ordered = sorted(cids)
    starts = range(0, len(ordered), _CIDS_PER_REQUEST)
    return [ordered[at : at + _CIDS_PER_REQUEST] for at in starts]
