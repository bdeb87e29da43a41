"""The limits on JSON from a stranger."""

import json
from contextlib import suppress
from typing import Any

from flask import Request

from fedsense.limits import LIMITS


class BoundedRequest(Request):
    def get_json(self, *arguments: Any, **options: Any) -> Any:
        check_document(self.get_data(), "the request")
        return super().get_json(*arguments, **options)


def check_document(content: bytes, subject: str) -> None:
    """Whether it is JSON at all is for its parser to say."""
    LIMITS.enforce("document_bytes", len(content), subject)
    if content.count(b"[") + content.count(b"{") <= LIMITS.document_depth:
        return
    try:
        with suppress(ValueError):
            LIMITS.enforce_depth(json.loads(content), subject)
    except RecursionError:
        raise LIMITS.too_deep(subject) from None
