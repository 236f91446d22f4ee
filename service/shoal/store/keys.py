"""The name of every Redis key, and a write to one."""

from collections.abc import Iterable
from enum import StrEnum

import msgspec

API_KEYS = "shoal:api-keys"  # hash: SHA-256 of the secret -> what it allows
REVOKED_KEYS = f"shoal:{{{API_KEYS}}}:revoked"  # set of those hashes, on the same node
STREAM_INDEX = "shoal:streams"  # sorted set of names, all with score 0
JOB_INDEX = "shoal:jobs"  # sorted set of unfinished jobs, by the time of asking
NOTICES = "shoal:{/notices}"  # begins the keys in notices.py; no stream can have this hash tag


class Part(StrEnum):
    """The keys of one stream. Deleting the stream removes each of them."""

    HEAD = "head"  # hash: commit token, format version, definition, stats, checkpoint id
    MODEL = "model"  # string: the checkpoint
    HANDOVERS = "handovers"  # list: tokens on which another writer built
    LOCK = "turn"  # string: the writer that holds it
    WAITER = "next"  # string: the writer waiting for it
    RECORDS = "receipts"  # hash: idempotency key -> request's fingerprint, and a short answer
    OLD_RECORDS = "old-receipts"  # the generation before
    REPLIES = "replies"  # hash: idempotency key -> a long answer
    OLD_REPLIES = "old-replies"
    WINDOW = "window"  # stream of packed samples
    EVENTS = "events"  # stream of event lists
    CRITIQUES = "critiques"  # hash: sample -> its values, answer and verdicts
    CRITIQUE_ORDER = "critique-order"  # sorted set of those fields, all with score 0
    REVIEWS = "reviews"  # hash that expires: seq -> who was lately asked about it
    POINTS = "points"  # stream of digests of recent InfluxDB points
    JOBS = "jobs"  # hash: id -> record, and id:run -> owner and progress
    JOB_OUTPUTS = "job-outputs"  # hash: id:output -> bytes
    EPISODES = "episodes"  # stream of pages of packed rows
    USAGE = "usage"  # the same
    ALARMS = "alarms"  # hash: id -> an alarm that has ended
    ALARM_EVIDENCE = "alarm-evidence"  # hash: id -> what accepting it needs
    OUTBOX = "outbox"  # stream of notices that are not yet in their receivers' queues
    UNDO = "undo"  # hash: the model from before the last adoption


class Write(msgspec.Struct, frozen=True):
    """A Redis command on one of the stream's keys. It must be one that cannot fail."""

    command: str
    part: Part
    arguments: tuple[bytes | str | int | float, ...] = ()


def key(stream: str, part: Part) -> str:
    """The braces are a hash tag, which keeps a stream's keys on one node of a cluster."""
    return f"shoal:{{{stream}}}:{part}"


def keys(stream: str, parts: Iterable[str]) -> list[str]:
    prefix = f"shoal:{{{stream}}}:"
    return [prefix + part for part in parts]


def key_request(idempotency_key: bytes) -> str:
    """A string: the record of a request that made or revoked an API key."""
    return f"shoal:key-request:{idempotency_key.hex()}"


def tombstone(stream: str, idempotency_key: bytes) -> str:
    """A string: the record of a deletion, which outlives the stream."""
    return f"shoal:{{{stream}}}:deleted-{idempotency_key.hex()}"
