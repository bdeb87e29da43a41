"""What the OpenAPI document needs beyond what APIFlask reads from the routes' decorators."""

from collections.abc import Callable
from typing import Any, TypeVar

from apiflask import APIFlask

from fedsense import api

View = TypeVar("View", bound=Callable[..., Any])

BYTES: dict[str, Any] = {"type": "string", "format": "binary"}
OCTETS = "application/octet-stream"

_FAILURE = {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}
_ERRORS = {
    "400": "The request is malformed, or what it asks is refused",
    "401": "There is no token",
    "403": "The token or invitation is wrong, or not for this task",
    "404": "There is no such task or object",
    "409": "It no longer fits the state of the task or round",
    "410": "The operator has removed this participant",
    "413": "The body is past its limit",
    "429": "Too many requests. `Retry-After` says how long to wait",
    "503": "A service is out of reach. Try again",
}


def described(**fields: Any) -> Callable[[View], View]:
    """Adds fields to a route's operation, for bodies and headers that the view reads itself."""

    def describe(view: View) -> View:
        view.openapi = fields  # type: ignore[attr-defined]
        return view

    return describe


def body(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"required": True, "content": {media_type: {"schema": schema}}}


def complete_document(app: APIFlask) -> None:
    app.config.update(
        OPENAPI_VERSION="3.1.0",
        AUTO_OPERATION_ID=True,
        AUTO_404_RESPONSE=False,
        AUTO_AUTH_ERROR_RESPONSE=False,
        AUTO_VALIDATION_ERROR_RESPONSE=False,
    )

    @app.spec_processor
    def complete(document: Any) -> Any:
        document["components"]["schemas"]["Failure"] = api.Failure.model_json_schema()
        # Each blueprint lists its tag, and several share one.
        document["tags"] = list({tag["name"]: tag for tag in document["tags"]}.values())
        views = {name.replace(".", "_"): view for name, view in app.view_functions.items()}
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                view = views[operation["operationId"].removeprefix(f"{method}_")]
                _complete(operation, getattr(view, "openapi", {}), method, path)
        return document


def _complete(operation: dict[str, Any], added: dict[str, Any], method: str, path: str) -> None:
    for parameter in operation["parameters"]:
        if parameter["in"] == "path" and parameter["name"].endswith("_id"):
            parameter["schema"] = {"type": "integer"}
    operation |= added | {"parameters": operation["parameters"] + added.get("parameters", [])}
    applies = {
        "401": "security" in operation,
        "403": "security" in operation or method != "get",
        "404": "{" in path or method != "get",
        "409": "security" in operation or method != "get",
        "410": {"SessionToken": []} in operation.get("security", ()) or path.endswith("}/session"),
        "413": "requestBody" in operation,
    }
    for status, meaning in _ERRORS.items():
        if applies.get(status, True):
            operation["responses"][status] = {"description": meaning, "content": _FAILURE}
