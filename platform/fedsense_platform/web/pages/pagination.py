"""Long lists, a page at a time."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from flask import request
from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

PAGE_SIZE = 20

Item = TypeVar("Item")


@dataclass(frozen=True)
class Page(Generic[Item]):
    items: list[Item]
    number: int
    total: int

    @property
    def first(self) -> int:
        return (self.number - 1) * PAGE_SIZE + 1

    @property
    def last(self) -> int:
        return self.first + len(self.items) - 1


def page_of(session: Session, query: Select[Any], total: int | None = None) -> Page[Any]:
    """The page that the request's `page` names, or the nearest."""
    if total is None:
        total = session.scalar(select(func.count()).select_from(query.order_by(None).subquery()))
    pages = -(-(total or 0) // PAGE_SIZE)
    number = max(min(request.args.get("page", 1, type=int), pages), 1)
    items = session.scalars(query.offset((number - 1) * PAGE_SIZE).limit(PAGE_SIZE))
    return Page(list(items), number, total or 0)
