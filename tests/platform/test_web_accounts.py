"""Who gets into the dashboard, and what they can touch there."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update

from fedsense.errors import ForbiddenError
from fedsense_client import Platform
from fedsense_platform.db import accounts, sign_ins
from fedsense_platform.db.tables import Ticket
from fedsense_platform.web.app import create_app
from fedsense_platform.web.context import backend
from fedsense_platform.web.rate_limits import check_password
from tests.platform.participants import draft
from tests.platform.visitors import PASSWORD, Account, Visitor, error_beside, shown_once, text_of

SIGN_IN = "/dashboard/sign-in"
ACCOUNT = "/dashboard/account"


@pytest.fixture
def account(platform):
    return Account(platform)


@pytest.fixture
def stranger(platform):
    return Visitor(platform.url)


def with_password(platform, account):
    visitor = Visitor(platform.url)
    visitor.send_form(account.link(), password=PASSWORD, again=PASSWORD)
    return visitor


def test_a_link_admits_one_of_many_who_race_for_it(platform, account):
    link, racers = account.link(), [Visitor(platform.url) for _ in range(4)]

    def race(visitor):
        visitor.send_form(SIGN_IN, link, password=PASSWORD, again=PASSWORD)
        return visitor.is_signed_in

    with ThreadPoolExecutor(len(racers)) as pool:
        assert sum(pool.map(race, racers)) == 1
    assert racers[0].get(link).status_code == 404


def test_a_mistyped_password_does_not_use_the_link_up(account, stranger):
    link = account.link()
    short = stranger.send_form(link, password="short", again="short")
    unlike = stranger.send_form(link, password=PASSWORD, again="other")
    assert "10 characters" in error_beside(short, "password")
    assert "differ" in error_beside(unlike, "again")
    assert not stranger.is_signed_in

    stranger.send_form(link, password=PASSWORD, again=PASSWORD)
    assert stranger.is_signed_in
    assert accounts.find_operator(account.db, account.name).password_hash.startswith("scrypt:")


def test_links_and_sessions_expire(account):
    link, visitor = account.link(), account.visitor()
    with account.db.writing() as session:
        theirs = update(Ticket).filter_by(operator_address=account.row.address)
        session.execute(theirs.values(expires_at=1))
    assert (visitor.get(link).status_code, visitor.is_signed_in) == (404, False)


def test_an_account_without_a_password_takes_none(account, stranger):
    refused = stranger.send_form(SIGN_IN, name=account.name, password="")
    assert "do not match" in error_beside(refused, "password")


def test_signing_in_returns_to_the_page_and_signing_out_ends_a_copied_cookie(platform, account):
    with_password(platform, account)
    visitor, thief = Visitor(platform.url), Visitor(platform.url)
    visitor.get(ACCOUNT)
    assert visitor.send_form(SIGN_IN, name=account.name, password=PASSWORD).url.endswith(ACCOUNT)
    thief.cookies = visitor.cookies.copy()
    assert thief.is_signed_in

    visitor.send_form(ACCOUNT, "/dashboard/sign-out")
    assert not thief.is_signed_in


def test_attempts_are_limited_even_when_the_next_is_right(platform, account, stranger):
    with_password(platform, account)
    guesses = [*["wrong"] * 5, PASSWORD]
    answers = [stranger.send_form(SIGN_IN, name=account.name, password=each) for each in guesses]
    assert [answer.status_code for answer in answers] == [*[200] * 5, 429]
    assert not stranger.is_signed_in


def test_counts_of_attempts_expire_even_if_their_window_ends_during_a_sign_in(
    platform, account, monkeypatch
):
    with_password(platform, account)
    check = sign_ins.with_password

    def as_the_window_ends(*given):
        redis.delete(*redis.keys("fedsense:attempts:*"))
        return check(*given)

    monkeypatch.setattr(sign_ins, "with_password", as_the_window_ends)
    with create_app(platform.settings).test_request_context():
        redis = backend().signals.redis
        assert check_password(account.name, PASSWORD).name == account.name
    assert [redis.ttl(key) > 0 for key in redis.keys("fedsense:attempts:*")] == [True, True]


def test_changing_a_password_takes_the_old_one_and_ends_other_sessions(platform, account):
    visitor, other = with_password(platform, account), account.visitor()
    change = {"action": f"{ACCOUNT}/password", "password": "x" * 12, "again": "x" * 12}
    assert error_beside(visitor.send_form(ACCOUNT, current="wrong", **change), "current")
    assert other.is_signed_in

    visitor.send_form(ACCOUNT, current=PASSWORD, **change)
    assert (visitor.is_signed_in, other.is_signed_in) == (True, False)


def test_the_command_line_resets_a_password(platform, account, stranger, cli):
    earlier = with_password(platform, account)
    link = cli("operator", "reset", account.name, "--home", platform.home, "--json").json["url"]
    assert not earlier.is_signed_in
    assert error_beside(
        stranger.send_form(SIGN_IN, name=account.name, password=PASSWORD), "password"
    )
    assert "Your tasks" in text_of(stranger.send_form(link, password="y" * 12, again="y" * 12))


def test_only_the_owner_adds_operators(platform, account, stranger):
    owner, add = Account(platform, accounts.OWNER).visitor(), f"{ACCOUNT}/operators"
    assert account.visitor().send_form(ACCOUNT, add, name="sneak").status_code == 403
    assert "already" in error_beside(owner.send_form(ACCOUNT, add, name=account.name), "name")

    stranger.send_form(shown_once(owner.send_form(ACCOUNT, add, name="ada")), later="")
    assert "signed in as ada" in text_of(stranger.get(ACCOUNT))


def test_an_api_token_is_shown_once_and_works_until_its_owner_revokes_it(platform, account):
    visitor, task = account.visitor(), account.api.publish(draft()).id
    made = visitor.send_form(ACCOUNT, f"{ACCOUNT}/tokens", label="nightly")
    script = Platform(platform.url, token := shown_once(made))
    assert token not in visitor.get(ACCOUNT).text
    revoke = f"{ACCOUNT}/tokens/{accounts.token_hash(token)}/revoke"

    Account(platform).visitor().send_form(ACCOUNT, revoke)
    script.pause(task)
    visitor.send_form(ACCOUNT, revoke)
    with pytest.raises(ForbiddenError):
        script.resume(task)


def test_every_route_of_a_task_refuses_strangers_rivals_and_forged_forms(
    platform, account, stranger
):
    task = account.api.publish(draft()).id
    own, rival = account.visitor(), Account(platform).visitor()
    rules = create_app(platform.settings).url_map.iter_rules()
    routes = [
        (method, re.sub(r"<any\((\w+).*>", r"\1", re.sub("<id:.*?>", str(task), rule.rule)))
        for rule in rules
        if rule.rule.startswith("/dashboard/tasks/")
        for method in rule.methods & {"GET", "POST"}
    ]
    assert len(routes) > 10
    for method, path in routes:
        if method == "GET":
            assert rival.get(path).status_code == 403, path
            assert stranger.get(path).url.endswith(SIGN_IN), path
        else:
            assert rival.send_form(ACCOUNT, path).status_code == 403, path
            assert stranger.send_form(SIGN_IN, path).url.endswith(SIGN_IN), path
            assert own.post(path).status_code == 400, path
    assert account.api.task(task).status == "waiting"
