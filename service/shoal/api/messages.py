"""Many streams' messages in one request, as a gateway or `shoal mqtt` collects them."""

from collections import defaultdict
from collections.abc import Awaitable
from typing import Annotated

import msgspec
from fastapi import Query, Request, Response
from pydantic import BaseModel, Field

from shoal.api.access import Role, grant_of, needs
from shoal.api.dependencies import StreamsDep, checked_name
from shoal.api.metrics import tally
from shoal.api.routing import api_router, json_response
from shoal.engine.offload import offload
from shoal.engine.writing.many_streams import in_waves
from shoal.engine.writing.messages import Receipt, Sender, write_messages
from shoal.errors import Conflict, ShoalError
from shoal.formats import DEFAULT_OPTIONS, ReadOptions
from shoal.formats.messages import Message, Opened, Refusal, read_messages
from shoal.limits import MAX_MESSAGES

router = api_router("samples", "/v1")

_MESSAGE = msgspec.json.schema(Message)["$defs"]["Message"]
_LIST = {"type": "array", "maxItems": MAX_MESSAGES, "items": _MESSAGE}
_CONTENT = {
    "schema": {"type": "object", "properties": {"messages": _LIST}, "required": ["messages"]},
    "example": {"messages": [{"stream": "pump", "body": '{"temp": 21.5, "rh": 40}'}]},
}
_COST_OF_SMALL_BODIES = 16  # against one body of the same size


class RefusedMessage(BaseModel):
    message: int = Field(description="Its place in the request, from 0.")
    detail: str
    remedy: str | None


class MessagesReceipt(BaseModel):
    samples: int = Field(description="How many were learned.")
    repeats: int = Field(description="How many messages had come before.")
    refused: list[RefusedMessage]


@router.post(
    "/messages",
    dependencies=[needs(Role.PUSH, checks_prefix=True)],
    response_model=MessagesReceipt,
    openapi_extra={"requestBody": {"required": True, "content": {"application/json": _CONTENT}}},
)
async def push_messages(
    request: Request, streams: StreamsDep, options: Annotated[ReadOptions, Query()]
) -> Response:
    """Learn from messages for many streams. One that is refused stops no other.

    After an error some may have been applied. Send them all again: those with times count once.
    """
    body, grant = await request.body(), grant_of(request)
    sender = Sender(options if request.url.query else DEFAULT_OPTIONS, Role.ADMIN in grant.powers)
    size = _COST_OF_SMALL_BODIES * len(body)
    opened, refused = await offload(size, lambda: read_messages(body, sender.options))
    by_stream: dict[str, list[Opened]] = defaultdict(list)
    for each in opened:
        try:
            grant.check_stream(checked_name(each.message.stream))
            by_stream[each.message.stream].append(each)
        except ShoalError as error:
            refused.append(Refusal.of(each.place, error))

    def write(name: str) -> Awaitable[bytes]:
        return write_messages(streams, name, by_stream[name], sender)

    total = Receipt()
    for name, outcome in zip(by_stream, await in_waves(write, list(by_stream)), strict=True):
        if isinstance(outcome, Conflict):  # a damaged stream, or one too many
            refused += [Refusal.of(each.place, outcome) for each in by_stream[name]]
        elif isinstance(outcome, Exception):
            raise outcome
        else:
            receipt = msgspec.json.decode(outcome, type=Receipt)
            total.samples += receipt.samples
            total.repeats += receipt.repeats
            refused += receipt.refused
    tally.samples += total.samples
    total.refused = sorted(refused, key=lambda refusal: refusal.message)
    return json_response(msgspec.json.encode(total))
