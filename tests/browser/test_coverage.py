"""From a participant's terms in its app to the operator's map."""

from playwright.sync_api import expect

from fedsense.rules.selection.cells import Region, cell_at
from fedsense_client import Link
from fedsense_participant import Participant
from fedsense_participant.web.join import landing
from fedsense_participant.web.server import serving
from fedsense_platform.web.app import create_app
from fedsense_platform.web.pages.maps import HEIGHT, WIDTH, Map
from tests.participant_app.stations import Published, write_station
from tests.platform.visitors import Account, Visitor

REGION = [56.9, -2.6, 57.4, -1.8]


def test_a_place_and_a_menu_item_lead_to_pay_and_to_the_map(platform, page, check_page, tmp_path):
    chosen = {"selection": {"name": "coverage", "region": REGION}, "payout": {"name": "menu"}}
    task = Published(platform.settings, tmp_path, rounds=1, **chosen)
    data, cell = write_station(tmp_path / "garden.csv"), f"{cell_at(57.15, -2.11, 6):x}"
    with serving(Participant(tmp_path / "home")) as app:
        page.goto(app.url(landing(app.context, Link.parse(task.url), data)))
        page.get_by_label("Your choice from the menu").select_option("3")
        page.get_by_label("Where your sensor is").fill("-2.11, 57.15")
        page.get_by_role("button", name="Agree and continue").click()
        expect(page.get_by_text("outside the task's region")).to_be_visible()
        page.get_by_label("Where your sensor is").fill("57.15, -2.11")
        check_page("participant-terms")
        page.get_by_role("button", name="Agree and continue").click()
        page.get_by_role("button", name="Start training").click()
        # The best item, which is just under a twentieth of 80 tokens, and the cell's bonus of 20.
        expect(page.locator("#earned strong")).to_contain_text("23.99")
        expect(page.locator("#own-terms")).to_contain_text(cell)

        page.get_by_role("link", name="Limits").click()
        page.get_by_label("Hours").fill("at night")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("such as 22-6 or")).to_be_visible()
        check_page("participant-limits")
        page.goto("about:blank")

    operator, path = Account(platform, task._operator).visitor(), f"/dashboard/tasks/{task.id}"
    page.context.add_cookies(
        [{"name": it.name, "value": it.value, "url": platform.url} for it in operator.cookies]
    )
    page.goto(platform.url + path)
    page.get_by_role("link", name="Coverage").click()
    expect(page.locator("polygon.covered")).to_have_count(1)
    expect(page.locator("image")).to_have_count(0)
    check_page("dashboard-coverage")
    for stranger in (Visitor(platform.url), Account(platform).visitor()):
        assert cell not in stranger.get(f"{path}/coverage").text

    # Only the page's text is read here, so nothing asks for these tiles.
    tiled = platform.settings.model_copy(update={"map_tiles": platform.url + "/t/{z}/{x}/{y}.png"})
    client = create_app(tiled).test_client()
    for cookie in operator.cookies:
        client.set_cookie(cookie.name, cookie.value)
    assert "<image" not in client.get(f"{path}/coverage").text
    answer = client.get(f"{path}/coverage?tiles")
    assert f'<image href="{platform.url}/t/' in answer.text
    assert f"img-src {platform.url} " in answer.headers["Content-Security-Policy"]


def test_a_cell_lies_on_its_own_tile():
    cell = cell_at(57.15, -2.11, 7)
    drawn = Map([cell], Region(*REGION))
    x, y = drawn.centre(cell)
    assert (0 < x < WIDTH, 0 < y < HEIGHT) == (True, True)
    tiles = drawn.tiles("{z}/{x}/{y}")
    under = [it.url for it in tiles if 0 <= x - it.x < it.size and 0 <= y - it.y < it.size]
    assert under == ["10/505/312"]


def test_a_map_across_the_date_line_stays_whole():
    west, east = cell_at(-17, 179, 5), cell_at(-17, -179, 5)
    drawn = Map([west, east], Region(-19, 177, -15, -178))
    assert 0 < drawn.centre(west)[0] < drawn.centre(east)[0] < WIDTH
