"""The name of every Redis key."""

from enum import StrEnum

API_KEYS = "shoal:api-keys"  # hash: SHA-256 of the secret -> what it allows
STREAM_INDEX = "shoal:streams"  # sorted set of names, all with score 0
JOB_INDEX = "shoal:jobs"  # sorted set of unfinished jobs, by the time of asking


class Part(StrEnum):
    """The keys of one stream. Deleting the stream removes each of them."""

    HEAD = "head"  # hash: commit token, format version, definition, vitals
    MODEL = "model"  # string: the model's bytes, patched in place
    HANDOVERS = "handovers"  # list: tokens on which another writer built
    TURN = "turn"  # string: the writer whose turn it is
    NEXT = "next"  # string: the writer waiting for it
    RECEIPTS = "receipts"  # hash: idempotency key -> fingerprint of the request
    RECEIPT_ORDER = "receipt-order"  # list: key and time, oldest first
    REPLIES = "replies"  # hash: idempotency key -> first answer
    REPLY_ORDER = "reply-order"  # list: keys, oldest first
    WINDOW = "window"  # stream of packed samples
    EVENTS = "events"  # stream of event lists
    CRITIQUES = "critiques"  # hash: sample -> its values, answer and verdicts
    CRITIQUE_ORDER = "critique-order"  # sorted set of those fields, all with score 0
    POINTS = "points"  # stream of digests of recent InfluxDB points
    JOBS = "jobs"  # hash: id -> record, and id:run -> owner and progress
    JOB_OUTPUTS = "job-outputs"  # hash: id:output -> bytes
    UNDO = "undo"  # hash: the model from before the last adoption


def key(stream: str, part: Part) -> str:
    """The braces are a hash tag, which keeps a stream's keys on one node of a cluster."""
    return f"shoal:{{{stream}}}:{part}"
