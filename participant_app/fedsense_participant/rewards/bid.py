"""A participant's bid for one task: its least reward, and what it declares. Users see "terms"."""

from collections.abc import Mapping
from time import time
from typing import Any, Literal, NamedTuple

from fedsense.files import write_private
from fedsense.round.methods import Methods
from fedsense.round.select import closes_early
from fedsense.rules.payout.rule import USUAL_WATTS, units
from fedsense.task.declarations import Bid
from fedsense.wire.amounts import format_amount
from fedsense.wire.records import InvalidRecordError, Record
from fedsense_participant.enrolment import TaskFolder


class SavedBid(Record):
    format: Literal[1] = 1
    # The bid, under its stored name.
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
    """Takes the text that was typed. An empty answer is withdrawn. A running agent joins again."""
    before = read_bid(folder)
    bid = kept = bid_from_answers(methods, before, given)
    if methods.asks and (given.keys() & methods.asks or not before.serial):
        # The clock keeps the serial above those that a lost home had signed.
        kept = bid.model_copy(update={"serial": max(before.serial + 1, int(time()))})
    if kept != before:
        write_private(folder.path / "terms.json", SavedBid(wishes=kept).to_bytes())
    if bid != before and folder.exists():
        folder.change()


def bid_from_answers(methods: Methods, before: Bid, given: Mapping[str, str]) -> Bid:
    fields: dict[str, Any] = before.model_dump()
    for name, text in given.items():
        if name != "least_reward" and name not in methods.asks:
            raise InvalidRecordError("your terms", {name: "this task does not ask for it"})
        if name == "location":
            fields["cell"] = _cell(methods, text.strip()) if text.strip() else None
        else:
            fields[name] = text.strip() or Bid.model_fields[name].default
    bid = Bid.parse(fields, "your terms")
    if bid.item and bid.item > (count := len(_menu(methods))):
        raise InvalidRecordError("your terms", {"item": f"the menu has items 1 to {count}"})
    return bid


def questions(methods: Methods, bid: Bid) -> list[Question]:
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
        ("item", "Your choice from the menu", str(bid.item or 1)),
        ("location", "Where your sensor is", bid.cell or ""),
        ("cost", "What a round costs you", text(bid.cost)),
        ("watts", "This machine's power, in watts", text(bid.watts)),
        ("least_reward", "Your least reward, in tokens", text(bid.least_reward or None)),
    ]
    return [
        Question(name, label, hints[name], answer, menu if name == "item" else None)
        for name, label, answer in offered
        if name in methods.asks | {"least_reward"}
    ]


def how_it_pays(methods: Methods) -> list[str]:
    """What consent must say beyond the usual."""
    described = methods.payout.describe(methods.settings, methods.budget)
    points = [*described, *methods.selector.pay_notices]
    if closes_early(methods):
        points.append(
            f"A round closes once it has {methods.places:,} updates. A later one earns nothing."
        )
    return points


def what_is_declared(methods: Methods) -> list[str]:
    points = methods.selector.disclosures()
    public = {"cost": "your cost", "watts": "your machine's power", "item": "your menu choice"}
    if declared := [words for name, words in public.items() if name in methods.asks]:
        points.append(f"In public, if you give it: {' and '.join(declared)}.")
    return points


def _menu(methods: Methods) -> list[str]:
    return methods.payout.menu(methods.settings, methods.budget)


def _cell(methods: Methods, place: str) -> str:
    try:
        return f"{methods.selector.cell_of(place):x}"
    except ValueError as error:
        raise InvalidRecordError("your terms", {"location": str(error)}) from None
