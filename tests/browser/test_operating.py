"""An operator's whole job, and an auditor's, in a browser on the real services."""

import re

import numpy as np
from playwright.sync_api import expect

from fedsense_client import Link
from tests.platform.participants import WINDOW, JoinedParticipant, draft
from tests.platform.visitors import PASSWORD, Account, readings


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def tab_to(page, target):
    for _ in range(20):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"Tab does not reach {target}")


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True)).locator("strong")


def set_up(page, check_page, account):
    page.goto(account.link())
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_label("The same again").fill(PASSWORD)
    check_page("welcome")
    press(page, "Set the password")
    expect(page.get_by_text("You have no tasks yet")).to_be_visible()
    check_page("no-tasks")


def publish(page, check_page):
    press(page, "Publish a task")
    check_page("templates")
    follow(page, "Any series")
    check_page("upload")
    file = {"name": "wave.csv", "mimeType": "text/csv", "buffer": readings()}
    page.get_by_label("Your reference readings").set_input_files(file)
    expect(page.get_by_text("400 rows from 2026-03-01")).to_be_visible()
    page.get_by_label("Column to plot").select_option("other")
    expect(page.locator(".u-legend")).to_contain_text("other")

    page.get_by_label("Name", exact=True).fill("Waves <i>at sea</i>")
    page.get_by_label("Steps to look back").fill(str(WINDOW))
    page.get_by_label("Rounds", exact=True).fill("none")
    press(page, "Review")
    rounds = page.get_by_label("Rounds", exact=True)
    expect(rounds).to_be_focused()
    expect(rounds).to_have_accessible_description(re.compile("valid integer"))
    check_page("settings")

    rounds.fill("4")
    page.get_by_text("Quantities and bounds").click()
    page.get_by_role("group", name="level").get_by_label("Least").fill("-2")
    page.get_by_text("Model and rules").click()
    trim = page.get_by_label("Dropped from each end")
    expect(trim).to_be_hidden()
    page.get_by_label("Defence", exact=True).focus()
    page.get_by_label("Defence", exact=True).select_option("trimmed-mean")
    tab_to(page, trim)
    check_page("methods")
    page.get_by_label("Defence", exact=True).select_option("none")
    expect(page.get_by_text("One faulty participant can spoil")).to_be_visible()
    press(page, "Review")
    expect(page.locator(".bill")).to_contain_text("600 tokens")
    expect(page.get_by_text("level: a level")).to_contain_text("at least -2")
    check_page("review")
    press(page, "Publish")
    expect(page.get_by_role("heading", level=1)).to_have_text("Waves <i>at sea</i>")
    expect(tile(page, "Budget left")).to_have_text("400")
    check_page("waiting")


def invite(page, check_page):
    """The link in the command that the invitation's page shows."""
    follow(page, "Invitations")
    page.get_by_label("Keys that it admits").fill("3")
    press(page, "Make a link")
    link = page.locator(".notice code").inner_text()
    check_page("invitations")
    dashboard = page.url.removesuffix("/invitations")
    page.goto(link)
    expect(page.locator("#command code")).to_have_text(f'fedsense join "{link}"')
    expect(page.get_by_text("this link holds none")).to_be_hidden()
    check_page("join")
    page.goto(dashboard)
    return link


def watch(page, check_page, link):
    """Nothing here loads the page again: it keeps itself fresh."""
    participants = [JoinedParticipant(number, link) for number in range(3)]
    expect(tile(page, "Online")).to_have_text("3")
    for participant in participants:
        participant.send_update(1)
    participants[0].send_update(2)
    expect(page.locator("td.accepted")).to_have_count(3)
    expect(page.locator("td.sent")).to_have_count(1)
    expect(page.locator(".chart canvas")).to_have_count(2)
    check_page("running")
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    for participant in participants[1:]:
        participant.send_update(2)
    expect(tile(page, "Rounds")).to_have_text("2")
    with page.expect_download() as download:
        press(page, "Verdicts as CSV")
    assert download.value.path().read_text().count("accepted") == 6


def top_up_and_stop(page, check_page):
    follow(page, "Budget")
    page.get_by_label("Rounds to add").fill("3")
    press(page, "Top up")
    expect(page.get_by_text("The task now has 7 rounds")).to_be_visible()
    check_page("budget")
    press(page, "Stop the task")
    check_page("confirm")
    page.get_by_role("dialog").get_by_role("button", name="Stop the task").click()
    expect(page.locator(".heading .badge")).to_have_text("Stopped")
    expect(tile(page, "In escrow")).to_have_text("0")
    expect(tile(page, "Your balance")).to_have_text(re.compile(r"^500(\.0000\d+)?$"))
    follow(page, "Auditors")
    check_page("auditors")


def verify(page, check_page):
    press(page, "Public record")
    check_page("record")
    press(page, "Verify")
    check_page("verifying")
    expect(page.get_by_text("The record holds")).to_be_visible()
    expect(page.locator(".checks .badge.good")).to_have_count(12)
    check_page("audit")

    follow(page, "Rounds")
    follow(page, "Round 1")
    check_page("round")
    for kind in ("addresses", "transactions", "objects"):
        page.locator(f'main a[href^="/explorer/{kind}/"]').first.click()
        check_page(kind)
        page.go_back()


def test_publish_invite_watch_steer_and_verify(platform, page, check_page):
    set_up(page, check_page, Account(platform))
    publish(page, check_page)
    watch(page, check_page, invite(page, check_page))
    top_up_and_stop(page, check_page)
    verify(page, check_page)
    follow(page, "Account")
    check_page("account")


def test_invite_many_by_qr_code_and_remove_members(platform, page, check_page, tmp_path):
    account = Account(platform)
    task = account.api.publish(draft(min_participants=3, rounds=5, min_updates=1)).id
    page.goto(account.link())
    page.locator("[name=later]").click()
    page.goto(f"{platform.url}/dashboard/tasks/{task}/invitations")
    press(page, "Make the links")
    expect(page.get_by_text("Say how many")).to_be_visible()
    page.get_by_label("Or a list").fill("Flat <b>1</b>\n=2+2\n\n电表 3")
    press(page, "Make the links")
    expect(page.get_by_text("3 links are ready")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download QR codes").click()
    download.value.save_as(sheet := tmp_path / "sheet.html")

    printed = page.context.new_page()
    printed.goto(sheet.as_uri())
    pictures = [code.screenshot() for code in printed.locator("svg").all()]
    links = printed.locator("code").all_inner_texts()
    assert list(map(scanned, pictures)) == links
    people = [JoinedParticipant(number, link) for number, link in enumerate(links)]
    for each in people:
        each.send_update(1)
    page.reload()
    check_page("many-invitations")

    page.get_by_role("row", name="电表 3").get_by_role("button", name="Remove its").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove its members").click()
    expect(page.get_by_text("1 member is removed")).to_be_visible()
    follow(page, "Members")
    page.get_by_role("row", name="Flat <b>1</b>").get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator("td .badge", has_text="Removed")).to_have_count(2)
    check_page("members")
    page.get_by_label("Search the list").fill("=2")
    press(page, "Search")
    expect(page.locator("tbody tr")).to_have_count(1)
    account.api.stop(task)


def scanned(picture):
    import cv2

    pixels = cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_GRAYSCALE)
    return cv2.QRCodeDetectorAruco().detectAndDecode(cv2.resize(pixels, None, fx=4, fy=4))[0]


def test_the_public_pages_and_errors(platform, page, check_page):
    Account(platform).api.publish(draft(name="W" * 120, description="long " * 400))
    for path in ("", "explorer", "explorer/contracts", "explorer/search?q=zzz", "dashboard"):
        page.goto(f"{platform.url}/{path}")
        check_page(re.sub(r"\W", "-", path) or "home")
    page.goto(f"{platform.url}/explorer/tasks/999999")
    expect(page.get_by_text("There is no task 999999.")).to_be_visible()
    assert "404" in page.console_errors.pop()
    check_page("missing")


def test_a_crafted_link_puts_nothing_else_into_the_command(platform, page):
    task = Account(platform).api.publish(draft()).id
    page.goto(f'{platform.url}/join/{task}#invite=x"$(id)"&other=1')
    expect(page.get_by_text("this link holds none")).to_be_visible()
    command = page.locator("#command code").inner_text()
    assert Link.parse(command.split('"')[1]) == Link(platform.url, task)
    assert command == f'fedsense join "{platform.url}/join/{task}"'


def test_the_keyboard_alone_searches_and_opens_a_task(platform, page):
    Account(platform).api.publish(draft(name="Found by keyboard"))
    page.goto(f"{platform.url}/explorer")
    tab_to(page, page.get_by_label("Search the record"))
    page.keyboard.type("by keyboard\n")
    page.wait_for_url("**/search?*")
    tab_to(page, found := page.get_by_role("link", name="Found by keyboard"))
    expect(found).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Found by keyboard")


def test_a_live_page_says_when_it_loses_touch_and_keeps_what_is_typed(platform, page):
    account = Account(platform)
    task = account.api.publish(draft()).id
    page.goto(account.link())
    press(page, "Just look around")
    page.goto(f"{platform.url}/dashboard/tasks/{task}/budget")
    page.get_by_label("Rounds to add").fill("77")

    page.context.set_offline(True)
    expect(page.get_by_text("lost touch")).to_be_visible()
    account.api.pause(task)
    page.context.set_offline(False)
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    expect(page.get_by_text("lost touch")).to_be_hidden()
    expect(page.get_by_label("Rounds to add")).to_have_value("77")
    expect(page.get_by_label("Rounds to add")).to_be_focused()
    page.console_errors[:] = [line for line in page.console_errors if "DISCONNECTED" not in line]
