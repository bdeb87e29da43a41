"""After an agent has taken part, no secret of either home is where others could read it."""

from contextlib import suppress

import psutil
from sqlalchemy import select

from fedsense_client import Link
from fedsense_ops.services.control import status
from fedsense_participant import Participant
from fedsense_platform.db.tables import Operator, Publication
from tests.participant_app.stations import write_station
from tests.participant_app.test_guards import meddled


def open_to_others(folder):
    """Files that another user could reach from this folder, and read."""
    if folder.stat().st_mode & 0o011:
        for path in folder.iterdir():
            if path.is_dir():
                yield from open_to_others(path)
            elif path.stat().st_mode & 0o044:
                yield path


def test_secrets_are_in_no_log_address_argument_or_readable_file(platform, account, cli, tmp_path):
    home, urls, bearers, arguments = tmp_path / "home", [], set(), set()
    supervisor = psutil.Process(status(platform.settings)["services"]["web"]["pid"]).parent()

    def listen(request, answer):
        urls.append(request.url)
        bearers.update(request.headers.get("Authorization", "").split()[1:])
        if request.path.endswith("/updates"):
            for process in (supervisor, *supervisor.children(recursive=True)):
                with suppress(psutil.Error):
                    arguments.update(process.cmdline())
        return answer

    with meddled(platform, tmp_path, rounds=1) as meddler:
        meddler.change = listen
        data = write_station(tmp_path / "own.csv")
        agent = cli("join", meddler.url, "--data", data, "--headless", "--home", home)
    assert agent.status == 0, agent.stderr

    settings = platform.settings
    with account.db.reading() as session:
        keys = [*session.scalars(select(Operator.secret))]
        keys += session.scalars(select(Publication.task_key))
    keys += [settings.secret(name) for name in ("chain", "cookies", "ipfs", "redis", "relayer")]
    keys.append(Participant(home).home.signer.secret)
    tokens = [account.api.http.token, settings.metrics_token(), Link.parse(meddler.url).invitation]
    files = [
        *(platform.home / "logs").iterdir(),
        *open_to_others(platform.home),
        *open_to_others(home),
    ]
    shown = " ".join([*urls, *arguments, agent.stdout, agent.stderr]).encode()
    shown += b"".join(path.read_bytes() for path in files if path.is_file())

    assert bearers
    assert "fedsense_ops.web.server" in arguments
    for secret in (*keys, *(each.encode() for each in (*map(bytes.hex, keys), *tokens, *bearers))):
        assert secret not in shown
