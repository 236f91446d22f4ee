"""The OpenAPI document: what FastAPI derives, plus the errors and headers that routes share."""

from enum import Flag, auto
from typing import Any

from fastapi import FastAPI

from shoal.api.access import SECURITY_SCHEMES, Role
from shoal.api.problems import MEDIA_TYPE, Problem
from shoal.engine.state.stream_settings import LIVE_SETTINGS
from shoal.engine.writing.options import STORED_OPTIONS
from shoal.formats import ReadOptions

Json = dict[str, Any]


class Trait(Flag):
    """What a route does, from which follow the errors that it gives and the headers it takes."""

    ANY = auto()
    NEEDS_KEY = auto()
    NAMES_ITEM = auto()
    TAKES_BODY = auto()
    TAKES_FILE = auto()
    CHANGES = auto()
    CHANGES_STREAM = auto()


_ERRORS = {
    400: (Trait.TAKES_BODY, "The request cannot be read, or its body did not arrive."),
    401: (Trait.NEEDS_KEY, "There is no key, or it is not known."),
    403: (Trait.ANY, "The key does not allow this, or the Host or Origin is foreign."),
    404: (Trait.NAMES_ITEM, "There is no such thing."),
    409: (Trait.NAMES_ITEM | Trait.CHANGES, "It clashes with what exists."),
    410: (Trait.CHANGES, "What it needs is no longer kept."),
    412: (Trait.CHANGES_STREAM, "The stream no longer has the ETag in If-Match."),
    413: (Trait.TAKES_BODY, "It is past a limit of size."),
    415: (Trait.TAKES_BODY, "The Content-Type or Content-Encoding is not supported."),
    422: (Trait.NEEDS_KEY, "A parameter or the body makes no sense. `field` names it."),
    429: (Trait.NEEDS_KEY, "Too much is waiting. Nothing was changed."),
    503: (Trait.ANY, "Redis is away or full, or the server is starting."),
}
_REQUEST_HEADERS = {
    "Idempotency-Key": (Trait.CHANGES, "A repeat returns the first answer and changes nothing."),
    "If-Match": (Trait.CHANGES_STREAM, "Nothing is done unless the stream still has this ETag."),
    "Content-Encoding": (Trait.TAKES_FILE, "`gzip`, if the body is compressed."),
}
_TEXT = {"type": "string"}
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
_ERROR_HEADERS: dict[int, Json] = {
    401: {"WWW-Authenticate": {"schema": _TEXT}},
    429: _RETRY_AFTER,
    503: _RETRY_AFTER,
}
_REQUEST_ID = {"description": "Finds this request in the server's log.", "schema": _TEXT}
_ETAG = {"description": "The stream's version, for If-Match and If-None-Match.", "schema": _TEXT}
_LOCATION = {"description": "Where to watch the job.", "schema": _TEXT}
_FILE_NAME = {"description": "The file's name.", "schema": _TEXT}


class Application(FastAPI):
    def openapi(self) -> Json:
        if self.openapi_schema:
            return self.openapi_schema
        document = super().openapi()
        for path, operations in document["paths"].items():
            for method, operation in operations.items():
                _add_shared_parts(operation, _traits_of(path, method, operation))
        components = document["components"]
        components["securitySchemes"] = SECURITY_SCHEMES
        components["responses"] = {f"Error{status}": _error(status) for status in _ERRORS}
        components["schemas"]["Problem"] = Problem.model_json_schema()
        for replaced in "HTTPValidationError", "ValidationError":
            components["schemas"].pop(replaced, None)
        _describe_setting_changes(document)
        return document


def text_headers(*names: str) -> Json:
    """The description of a response that has these headers of its own."""
    return {"headers": {name: {"schema": _TEXT} for name in names}}


def _traits_of(path: str, method: str, operation: Json) -> Trait:
    media_types = operation.get("requestBody", {}).get("content", ())
    only_reads = method == "get" or operation.get("security") == [{"key": [Role.READ]}]
    traits = Trait.ANY
    if "security" in operation:
        traits |= Trait.NEEDS_KEY
    if "{" in path:
        traits |= Trait.NAMES_ITEM
    if media_types:
        traits |= Trait.TAKES_BODY
    if len(media_types) > 1:
        traits |= Trait.TAKES_FILE
    if not only_reads:
        traits |= Trait.CHANGES
        if "{stream}" in path:
            traits |= Trait.CHANGES_STREAM
    return traits


def _add_shared_parts(operation: Json, traits: Trait) -> None:
    for requirement in operation.get("security", ()):
        operation["description"] += f"\n\nNeeds a key with the `{requirement['key'][0]}` role."
    operation["parameters"] = operation.get("parameters", []) + [
        {"name": name, "in": "header", "description": description, "schema": _TEXT}
        for name, (cause, description) in _REQUEST_HEADERS.items()
        if cause & traits
    ]
    responses = operation["responses"]
    for status, response in responses.items():
        response["headers"] = response.get("headers", {}) | _reply_headers(status, response)
    for status, (cause, _) in _ERRORS.items():
        declared = responses.pop(str(status), None)  # by the route, or by FastAPI for its own 422
        if declared or cause & traits:
            responses[str(status)] = {"$ref": f"#/components/responses/Error{status}"}


def _reply_headers(status: str, response: Json) -> Json:
    schemas = [each.get("schema", {}) for each in response.get("content", {}).values()]
    headers = {"X-Request-Id": _REQUEST_ID}
    if status == "202":
        headers["Location"] = _LOCATION
    if status == "304" or {"$ref": "#/components/schemas/StreamState"} in schemas:
        headers["ETag"] = _ETAG
    if any(schema.get("format") == "binary" for schema in schemas):
        headers["Content-Disposition"] = _FILE_NAME
    return headers


def _describe_setting_changes(document: Json) -> None:
    """PATCH takes the settings that may change. One that is left out keeps its value."""
    schemas = document["components"]["schemas"]
    settings = schemas.get("StreamSettings-Input") or schemas["StreamSettings"]
    body = document["paths"]["/v1/streams/{stream}"]["patch"]["requestBody"]
    fields = ReadOptions.model_json_schema()["properties"] | settings["properties"]
    body["content"]["application/json"]["schema"]["properties"] = {
        name: {key: value for key, value in field.items() if key != "default"}
        for name, field in fields.items()
        if name in LIVE_SETTINGS or name in STORED_OPTIONS
    }


def _error(status: int) -> Json:
    return {
        "description": _ERRORS[status][1],
        "headers": {"X-Request-Id": _REQUEST_ID, **_ERROR_HEADERS.get(status, {})},
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
    }
