"""Settings, private files, the installer, certificates and the watchdog."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from secrets import token_bytes

import pytest

from fedsense.errors import BadInputError, FedsenseError
from fedsense.files import read_or_create, write_private
from fedsense_ops.services import programs
from fedsense_ops.services.process import Process
from fedsense_ops.services.service import Command
from fedsense_ops.services.watchdog import Watchdog
from fedsense_ops.web import tls
from fedsense_platform.settings import Settings


def test_private_file_is_replaced_whole_and_closed_to_others(tmp_path):
    path = tmp_path / "keys" / "key"

    write_private(path, "old")
    write_private(path, b"new")

    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"new"
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_first_secret_wins_a_race(tmp_path):
    path = tmp_path / "secret"

    def slow_generator():
        read_or_create(path, lambda: b"first")
        return b"second"

    assert read_or_create(path, slow_generator) == b"first"


def test_environment_overrides_the_settings_file(tmp_path, monkeypatch):
    Settings.remember(tmp_path, web_port=8001, redis_port=8002)
    monkeypatch.setenv("FEDSENSE_WEB_PORT", "9001")

    settings = Settings.load(tmp_path)

    assert (settings.home, settings.redis_port) == (tmp_path, 8002)
    assert settings.rpc_url == "http://127.0.0.1:9001/rpc"


def test_each_home_has_its_own_lasting_secrets(tmp_path):
    one, same, other = (Settings.load(tmp_path / name) for name in "aab")

    assert one.relayer_secret() == same.relayer_secret() != other.relayer_secret()
    assert one.ipfs_token != other.ipfs_token
    assert one.ipfs_token not in repr(one)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "not a JSON object"),
        ('{"settings_version": 2}', "settings_version"),
        ('{"web_port": 70000}', "web_port"),
        ('{"webport": 1}', "webport"),
    ],
)
def test_wrong_settings_file_is_named(tmp_path, content, cause):
    (tmp_path / "settings.json").write_text(content)

    with pytest.raises(BadInputError, match=cause):
        Settings.load(tmp_path)


def test_interrupted_install_is_redone_once_from_scratch(tmp_path, monkeypatch):
    monkeypatch.setenv("FEDSENSE_CACHE", str(tmp_path))

    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    def install(folder):
        subprocess.run(["touch", folder / f"whole-{token_bytes(4).hex()}"], check=True)

    with pytest.raises(KeyboardInterrupt):
        programs.cached("tool", interrupted)
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(programs.cached, ["tool"] * 4, [install] * 4))

    assert sorted(file.name[:5] for file in folder.iterdir()) == [".inst", "whole"]


def test_program_that_dies_at_start_is_quoted(tmp_path):
    process = Process("tool", Command([sys.executable, "-c", "exit('no space left')"]), tmp_path)

    with pytest.raises(FedsenseError, match=r"(?s)tool ended with status 1.*no space left"):
        process.wait_until(lambda: False)
    process.stop()


@pytest.mark.parametrize(
    "url", ["http://a.test", "a.test", "https://", "https://a.test/x", "https://a.test:x"]
)
def test_public_url_must_be_a_bare_https_address(tmp_path, url):
    with pytest.raises(BadInputError, match="https://HOST"):
        tls.public_settings(tmp_path, url, None, None)


def test_generated_certificate_lasts_and_a_supplied_one_is_checked(tmp_path):
    one, same, other = (
        tls.public_settings(tmp_path, f"https://{name}.test", None, None) for name in "aab"
    )

    assert one == same
    supplied = tls.public_settings(tmp_path, "https://a.test", one["tls_cert"], one["tls_key"])
    assert supplied == {**one, "tls_fingerprint": None}
    with pytest.raises(BadInputError, match="not a PEM certificate and its"):
        tls.public_settings(tmp_path, "https://a.test", one["tls_cert"], other["tls_key"])


def test_a_worker_is_not_blamed_for_redis_and_a_new_process_starts_afresh(monkeypatch):
    clock, silent = [0], {"redis", "worker", "web"}
    monkeypatch.setattr("fedsense_ops.services.watchdog.monotonic", lambda: clock[0])
    watchdog = Watchdog(lambda name: name not in silent, timeout=10)
    steady = [("redis", 1), ("worker", 2), ("chain", 3)]

    assert list(watchdog.hung([*steady, ("web", 4)])) == []
    clock[0] = 10
    assert list(watchdog.hung([*steady, ("web", 5)])) == [("redis", 1)]
