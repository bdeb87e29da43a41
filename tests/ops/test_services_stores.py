"""The chain, IPFS and Redis work for the platform, and for nobody without its secrets."""

from urllib.parse import urlsplit

import pytest
import redis
import requests

from fedsense_ops.services import chain
from tests.conftest import CHAIN_PROGRAM


def test_chain_starts_without_accounts_and_funds_on_request(chain_url, fund):
    address = "0x" + "5e" * 20
    assert chain.call(chain_url, "eth_accounts") == []
    assert chain.call(chain_url, "eth_getBalance", address, "latest") == "0x0"

    fund(address)

    assert int(chain.call(chain_url, "eth_getBalance", address, "latest"), 16) > 10**18


@pytest.mark.skipif(CHAIN_PROGRAM == "anvil", reason="anvil cannot serve under a path")
@pytest.mark.parametrize("path", ["/", "/rpc", "/" + "0" * 64])
def test_chain_answers_only_under_its_secret_path(chain_url, path):
    request = {"jsonrpc": "2.0", "id": 1, "method": "eth_blockNumber", "params": []}
    elsewhere = urlsplit(chain_url)._replace(path=path).geturl()

    assert requests.post(elsewhere, json=request, timeout=10).status_code == 404


def test_ipfs_needs_its_token_and_is_offline(ipfs):
    peers = f"{ipfs.url}/api/v0/swarm/peers"

    assert requests.post(peers, timeout=10).status_code == 403
    reply = requests.post(peers, headers={"Authorization": f"Bearer {ipfs.token}"}, timeout=10)
    assert "online mode" in reply.text


def test_redis_needs_its_password(redis_url):
    assert redis.Redis.from_url(redis_url).ping()
    with pytest.raises(redis.AuthenticationError):
        redis.Redis.from_url(f"redis://127.0.0.1:{urlsplit(redis_url).port}").ping()
