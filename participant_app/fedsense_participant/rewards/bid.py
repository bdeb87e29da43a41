"""A participant's own terms for one task: its least reward, and what it declares."""

from collections.abc import Mapping
from time import time
from typing import Any, Literal, NamedTuple

from fedsense.files import write_private
from fedsense.round.methods import Methods
from fedsense.round.pay import closes_early
from fedsense.rules.payout.fli import FLI
from fedsense.rules.payout.learned import Learned
from fedsense.rules.payout.menu import Menu
from fedsense.rules.payout.rule import USUAL_WATTS, PayoutRule, units
from fedsense.rules.selection import cells
from fedsense.rules.selection.coverage import Coverage
from fedsense.task.declarations import Bid
from fedsense.wire.amounts import format_amount
from fedsense.wire.records import InvalidRecordError, Record
from fedsense_participant.enrolment import TaskFolder


class SavedBid(Record):
    format: Literal[1] = 1
    wishes: Bid


class Question(NamedTuple):
    name: str
    label: str
    hint: str
    answer: str
    # Values and their labels, where it is a choice.
    options: list[tuple[str, str]] | None = None


def read_bid(folder: TaskFolder) -> Bid:
    path = folder.path / "terms.json"
    return SavedBid.parse(path.read_bytes(), str(path)).wishes if path.exists() else Bid()


def set_bid(folder: TaskFolder, methods: Methods, given: Mapping[str, str]) -> None:
    """From text, as it was typed. An empty answer is withdrawn. A running agent joins anew."""
    before = read_bid(folder)
    wishes = kept = answered(methods, before, given)
    if methods.asks and (given.keys() & methods.asks or not before.serial):
        # By the clock too, so that it also follows those of a home that was lost.
        kept = wishes.model_copy(update={"serial": max(before.serial + 1, int(time()))})
    if kept != before:
        write_private(folder.path / "terms.json", SavedBid(wishes=kept).to_bytes())
    if wishes != before and folder.exists():
        folder.change()


def answered(methods: Methods, before: Bid, given: Mapping[str, str]) -> Bid:
    fields: dict[str, Any] = before.model_dump()
    for name, text in given.items():
        if name != "least_reward" and name not in methods.asks:
            raise InvalidRecordError("your terms", {name: "this task does not ask for it"})
        if name == "location":
            fields["cell"] = _cell(methods, text.strip()) if text.strip() else None
        else:
            fields[name] = text.strip() or Bid.model_fields[name].default
    wishes = Bid.parse(fields, "your terms")
    if wishes.item and wishes.item > (count := len(_menu(methods))):
        raise InvalidRecordError("your terms", {"item": f"the menu has items 1 to {count}"})
    return wishes


def questions(methods: Methods, wishes: Bid) -> list[Question]:
    def text(number: float | None) -> str:
        return "" if number is None else format_amount(units(number)).replace(",", "")

    menu = [(str(number), words) for number, words in enumerate(_menu(methods), 1)]
    hints = {
        "item": "If you are later than you chose, you are paid as for the first. It is public.",
        "location": "Latitude and longitude, such as 57.15, -2.11. Only their cell is kept.",
        "cost": "In tokens. It is public, and counts only up to the task's cap.",
        "watts": f"While it trains. It is public. Blank counts as {USUAL_WATTS}.",
        "least_reward": "You pass any round that assures less. The amount is never sent.",
    }
    offered = [
        ("item", "Your choice from the menu", str(wishes.item or 1)),
        ("location", "Where your sensor is", wishes.cell or ""),
        ("cost", "What a round costs you", text(wishes.cost)),
        ("watts", "This machine's power, in watts", text(wishes.watts)),
        ("least_reward", "Your least reward, in tokens", text(wishes.least_reward or None)),
    ]
    return [
        Question(name, label, hints[name], answer, menu if name == "item" else None)
        for name, label, answer in offered
        if name in methods.asks | {"least_reward"}
    ]


def how_it_pays(methods: Methods) -> list[str]:
    """What consent must say beyond the usual."""
    payout, selector, points = methods.payout, methods.selector, []
    if menu := _menu(methods):
        points.append(f"You choose from a menu. {' '.join(f'{each}.' for each in menu)}")
    if isinstance(payout, FLI):
        points.append("Pay leans towards those whose costs it has not yet met.")
    if isinstance(payout, Learned):
        points.append(
            "Each round posts a price, usually well below an equal share. You earn half to all of "
            "it, by your update's quality."
        )
    if isinstance(payout, PayoutRule) and payout.energy_cap:
        points.append(
            f"The pay has an allowance for energy, of up to {payout.energy_cap:g} tokens."
        )
    if isinstance(selector, Coverage):
        points.append(
            "One participant in each cell of the map gets a bonus. Neighbours take turns."
        )
    if closes_early(methods):
        points.append(
            f"A round closes once it has {methods.places:,} updates. A later one earns nothing."
        )
    return points


def what_is_declared(methods: Methods) -> list[str]:
    points = []
    if isinstance(selector := methods.selector, Coverage):
        points.append(
            f"Your cell of about {cells.area(selector.resolution):,.0f} km², if you give one, "
            "encrypted for the platform, the operator and named auditors. Anyone can see in which "
            "rounds you lead your cell, which hints at how many share it, and over time at who. "
            "Another member can test a guess at your cell, by giving it as their own."
        )
    public = {"cost": "your cost", "watts": "your machine's power", "item": "your menu choice"}
    if declared := [words for name, words in public.items() if name in methods.asks]:
        points.append(f"In public, if you give it: {' and '.join(declared)}.")
    return points


def _menu(methods: Methods) -> list[str]:
    if not isinstance(methods.payout, Menu):
        return []
    return [
        f"Item {number}: {format_amount(item.reward)} tokens for an update within "
        f"{item.within_ms / 1000:,.10g} seconds"
        for number, item in enumerate(methods.payout.items(methods.settings, methods.budget), 1)
    ]


def _cell(methods: Methods, place: str) -> str:
    selector = methods.selector
    assert isinstance(selector, Coverage)
    if (cell := cells.cell_named(place, selector.resolution)) is None:
        problem = "give a latitude and longitude, such as 57.15, -2.11, or an H3 cell"
    elif not selector.counts(cell):
        problem = "it is outside the task's region. Check that latitude comes first, or give none"
    else:
        return f"{cell:x}"
    raise InvalidRecordError("your terms", {"location": problem})
