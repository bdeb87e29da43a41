"""The participant's app in Chromium, on the real services."""

import json
import re

import pytest
from eth_account import Account
from playwright.sync_api import expect

from fedsense.spec.data import ReadOptions
from fedsense.wire.amounts import TOKEN
from fedsense.wire.signatures import Signer, sign_receipt, sign_submission
from fedsense_chain.ledger import Ledger
from fedsense_client import Link, Platform
from fedsense_participant import Participant, verification
from fedsense_participant.offer import ledger_of
from fedsense_participant.participant import follow_link
from fedsense_participant.web.join import landing
from fedsense_participant.web.server import serving
from tests.participant_app.stations import Published, eventually, write_station

PAYOUT = Signer.generate().address
MARKUP = "<img src=x onerror=alert(1)> Street temperature"


@pytest.fixture
def app(tmp_path, monkeypatch):
    (folder := tmp_path / "sensor").mkdir()
    monkeypatch.chdir(folder)
    with serving(Participant(tmp_path / "home")) as served:
        yield served


def click(page, name):
    page.get_by_role("button", name=name).click()


def test_from_a_link_to_training_in_three_clicks_and_then_a_claim(
    platform, app, page, check_page, tmp_path
):
    task = Published(platform.settings, tmp_path, name=MARKUP, rounds=3)
    write_station(tmp_path / "sensor" / "garden.csv", header="Date,Temp,RH")
    page.goto(app.url(landing(app.context, Link.parse(task.url))))
    assert "token" not in page.url
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(page.get_by_text("It has named none so far")).to_be_visible()
    check_page("participant-offer")

    click(page, "Agree and continue")
    check_page("participant-files")
    click(page, "garden.csv")
    expect(page.get_by_label("Your column for humidity")).to_have_value("RH")
    expect(page.locator("#windows strong")).to_have_text("294")
    expect(page.locator(".chart canvas")).to_have_count(2)
    check_page("participant-review")
    click(page, "Start training")

    expect(page.locator("#earned strong")).to_have_text("300")
    expect(page.get_by_text("Your update was accepted and paid.")).to_have_count(3)
    expect(page.get_by_text("Verified")).to_have_count(3)
    expect(page.locator("#predictions canvas")).to_be_visible()
    click(page, "Fine-tune for me")
    expect(page.locator("#fine-tuning")).to_contain_text("of your windows that it held back")
    check_page("participant-task")

    page.get_by_role("link", name="Earnings").click()
    page.get_by_label("Send my claims to").fill(PAYOUT[:-1])
    click(page, "Save")
    expect(page.get_by_text("An address is 0x and then 40")).to_be_visible()
    page.get_by_label("Send my claims to").fill(PAYOUT)
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"Claims now pay {PAYOUT}")).to_be_visible()
    click(page, "Claim")
    expect(page.get_by_text(f"Sent 300 tokens to {PAYOUT}")).to_be_visible()
    expect(page.get_by_role("button", name="Claim")).to_be_disabled()
    assert ledger_of(Platform(platform.url)).balance(PAYOUT) == 300 * TOKEN
    check_page("participant-earnings")


def test_a_used_link_and_a_removal_are_told_and_a_new_link_admits_again(
    platform, app, page, check_page, tmp_path
):
    task = Published(platform.settings, tmp_path, uses=1, rounds=9, round_every="1h")
    data = write_station(tmp_path / "sensor" / "garden.csv")

    def start(link):
        page.goto(app.url(landing(app.context, Link.parse(link), data)))
        click(page, "Agree and continue")
        click(page, "Start training")

    with task.operator() as operator:
        operator.join(task.id, Signer.generate(), Link.parse(task.url).invitation)
        page.goto(app.url(landing(app.context, Link.parse(task.url))))
        expect(page.get_by_text("already been used by another key")).to_be_visible()
        start(operator.invite(task.id).url)
        expect(page.locator("#earned strong")).to_have_text("100")

        operator.remove(task.id, app.context.participant.home.address)

        expect(page.get_by_text("The operator removed you from this task")).to_be_visible()
        check_page("participant-removed")
        click(page, "Claim")
        expect(page.get_by_text("Sent 100 tokens")).to_be_visible()
        start(operator.invite(task.id).url)
        expect(page.get_by_text("Waiting for the next round")).to_be_visible()
    task.stop()


def test_odd_data_is_asked_about_and_pointed_out_before_training(
    platform, app, page, check_page, tmp_path
):
    task = Published(platform.settings, tmp_path, min_participants=2)
    export = write_station(
        tmp_path / "export.csv",
        hours=24 * 12,
        header="time,porch,humidity",
        fahrenheit=True,
        clock="%d/%m/%Y %H:%M",
    )
    page.goto(app.url())
    page.get_by_label("Invitation").fill(f"fedsense join '{task.url}'")
    click(page, "See the offer")
    click(page, "Agree and continue")
    page.get_by_label("A file", exact=True).set_input_files(export)
    expect(page.get_by_text("One question about your data")).to_be_visible()
    check_page("participant-question")
    click(page, "Day first")
    column = page.get_by_label("Your column for temperature")
    expect(column).to_be_visible()
    # The script that sends a choice loads after the form shows.
    page.wait_for_load_state()
    column.select_option("porch")
    expect(page.get_by_text("The wrong unit?")).to_be_visible()
    expect(page.get_by_role("button", name="Start anyway")).to_be_visible()
    page.get_by_label("Your unit for temperature").select_option("°F")
    expect(page.get_by_text("No problems found")).to_be_visible()
    click(page, "Start training")
    expect(page.get_by_text("1 of the 2 participants needed are online")).to_be_visible()
    expect(page.get_by_text("porch, in °F")).to_be_visible()

    [folder] = app.context.participant.home.tasks()
    assert folder.enrolment().options.date_order == "day-first"
    click(page, "Pause")
    expect(page.get_by_text("Paused. No round waits for you")).to_be_visible()
    assert not folder.is_running()
    click(page, "Resume")
    expect(page.get_by_text("Waiting for the next round")).to_be_visible()
    click(page, "Leave")
    page.get_by_role("dialog").get_by_role("button", name="Leave").click()
    expect(page.get_by_text("You left this task")).to_be_visible()
    page.get_by_role("link", name="Your tasks").click()
    check_page("participant-tasks")
    task.stop()


def with_faults(path):
    """A station that is stuck on 3 and 4 March, and has one error code."""
    rows = [line.split(",") for line in write_station(path).read_text().splitlines()]
    for row in rows[49:97]:
        row[1] = "14.5"
    rows[200][2] = "-999"
    path.write_text("".join(",".join(row) + "\n" for row in rows))
    return path


def test_each_piece_of_advice_has_its_control(platform, app, page, check_page, tmp_path):
    task = Published(platform.settings, tmp_path, min_participants=2)
    own, me = with_faults(tmp_path / "own.csv"), app.context.participant
    folder = me.enrol(follow_link(task.url), own, ReadOptions())
    page.goto(app.url(f"/tasks/{folder.name}"))
    expect(page.get_by_text("stays at 14.5 from 2025-03-03 to 2025-03-04")).to_be_visible()
    check_page("participant-warning")
    click(page, "Leave out 2025-03-03 to 2025-03-04")
    expect(page.locator("#data")).to_contain_text("240")
    assert folder.enrolment().options.leave_out == ("2025-03-03/2025-03-04",)

    click(page, "Check or change")
    expect(page.locator("#notes")).to_contain_text("-999")
    click(page, "Put back 2025-03-03")
    expect(page.get_by_text("A stuck sensor?")).to_be_visible()
    page.get_by_text("humidity is a level").click()
    page.get_by_label("Lowest humidity").fill("90")
    page.get_by_label("Highest humidity").fill("10")
    click(page, "Apply the bounds of humidity")
    expect(page.get_by_text("That change was not made.")).to_be_visible()
    page.get_by_text("humidity is a level").click()
    page.get_by_label("Highest humidity").fill("100")
    page.get_by_text("Leave out some readings").click()
    page.get_by_label("Last day").fill("2025-03-01")
    page.get_by_role("button", name="Leave out", exact=True).click()
    expect(page.get_by_text("Left out: the start to 2025-03-01")).to_be_visible()
    page.get_by_text("How it was read").click()
    check_page("participant-controls")
    page.get_by_label("What separates the columns").select_option("comma")
    expect(page.get_by_label("What separates the columns")).to_be_visible()
    page.wait_for_load_state()
    click(page, "Leave out 2025-03-03 to 2025-03-04")
    expect(page.get_by_text("No problems found")).to_be_visible()
    click(page, "Save")
    expect(page.get_by_text("The next round trains on this data")).to_be_visible()
    assert folder.enrolment().options == ReadOptions(
        leave_out=("/2025-03-01", "2025-03-03/2025-03-04"),
        keep={"humidity": "..100"},
        separator="comma",
    )
    task.stop()


def with_a_broken_promise(platform, me, tmp_path, promised, **settings):
    """A task's folder after round 1, with one more receipt, which differs as `promised`."""
    task = Published(platform.settings, tmp_path, rounds=3, round_every="1h", **settings)
    folder = me.enrol(follow_link(task.url), write_station(tmp_path / "own.csv"), ReadOptions())
    eventually(lambda: folder.verification().receipts and folder.verification().receipts[0].anchor)
    # The platform gives no receipt that it will not honour, so its key signs one here.
    fields = folder.receipts.all()[0].submission.model_dump(exclude={"author", "signature"})
    domain, coordinator = folder.offer.domain, Signer(platform.settings.relayer_secret())
    left_out = sign_submission(me.home.signer, domain, **fields | promised)
    folder.receipts.add(sign_receipt(coordinator, domain, left_out, 1))
    (folder.path / "verification.json").unlink()
    folder.verify()
    return folder


def test_an_omitted_receipt_is_shown_and_disputed_in_one_click(platform, app, page, tmp_path):
    folder = with_a_broken_promise(platform, app.context.participant, tmp_path, {"rows": 7})

    page.goto(app.url(f"/tasks/{folder.name}"))
    expect(page.get_by_text("the chain leaves your update out")).to_be_visible()
    click(page, "Dispute round 1")
    expect(page.get_by_text("The fault is proven")).to_be_visible()
    expect(page.get_by_text("It was halted by the contract")).to_be_visible()


def test_a_round_that_never_settles_is_disputed_until_it_pays(
    platform, app, page, tmp_path, monkeypatch
):
    monkeypatch.setattr(verification, "_GRACE_SECONDS", -60)
    me, windows = app.context.participant, {"deadline": "30s", "dispute_window": "60s"}
    folder = with_a_broken_promise(platform, me, tmp_path, {"round": 2}, **windows)
    ledger = Ledger(platform.settings.chain_url, folder.offer.domain.contract)

    page.goto(app.url(f"/tasks/{folder.name}"))
    expect(page.get_by_text("long past its deadline and still not settled")).to_be_visible()
    click(page, "Dispute round 2")
    expect(page.get_by_text("The coordinator must settle by")).to_be_visible()
    for outcome in ("The fault is proven", "Your compensation is among your earnings"):
        ledger.rpc.call("evm_increaseTime", 61)
        ledger.rpc.call("evm_mine")
        click(page, "Ask again")
        expect(page.get_by_text(outcome)).to_be_visible()
    assert ledger.earnings(me.home.address, [folder.offer.operator]).earned == 200 * TOKEN


def test_a_key_is_backed_up_and_never_replaced_unasked(app, page, check_page, tmp_path):
    home, other = app.context.participant.home, Account.create()
    first = home.address
    page.goto(app.url("/key"))
    page.get_by_label("A password for the backup").fill("correct horse")
    page.get_by_label("The same again").fill("correct horse")
    with page.expect_download() as download:
        click(page, "Download the backup")
    keystore = json.loads(download.value.path().read_bytes())
    assert Account.decrypt(keystore, "correct horse") == home.signer.secret

    (file := tmp_path / "other.json").write_text(
        json.dumps(Account.encrypt(other.key, "battery", iterations=2))
    )
    for replacing in (False, True):
        assert home.address == first
        page.get_by_label("Keystore file").set_input_files(file)
        page.get_by_label("Its password").fill("battery")
        page.get_by_label("Put my present key aside").set_checked(replacing)
        click(page, "Restore")
        expect(
            page.get_by_text(re.compile("is now" if replacing else "another key"))
        ).to_be_visible()
    assert home.address == other.address.lower()
    check_page("participant-key")
    click(page, "Use this key again")
    expect(page.get_by_text(f"Your key is now {first}")).to_be_visible()
