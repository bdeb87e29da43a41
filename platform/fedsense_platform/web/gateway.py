"""The public's view of the platform's objects. The IPFS node is never exposed itself."""

from flask import Blueprint, Response

from fedsense.errors import NotFoundError
from fedsense_chain.errors import UnavailableError
from fedsense_platform.web.context import backend

routes = Blueprint("stores", __name__)


@routes.get("/ipfs/<cid>")
def content(cid: str) -> Response:
    try:
        found = backend().objects.get(cid)
    except UnavailableError as error:
        raise NotFoundError(str(error)) from None
    headers = {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(found, mimetype="application/octet-stream", headers=headers)
