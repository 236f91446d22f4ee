"""What is remembered of a request that carried an Idempotency-Key."""

import hashlib
from typing import NamedTuple, Self

from shoal.errors import Gone, Invalid


class IdempotencyKey(NamedTuple):
    key: bytes
    fingerprint: bytes

    @classmethod
    def of(cls, key: bytes, *request: bytes) -> Self:
        """`request` is whatever must be the same when the key comes again."""
        fingerprint = hashlib.sha256()
        for part in request:
            fingerprint.update(len(part).to_bytes(8))
            fingerprint.update(part)
        return cls(hashlib.sha256(key).digest()[:16], fingerprint.digest()[:16])


class IdempotencyRecord(NamedTuple):
    """A receipt found in Redis. Replies take more room, so they are dropped sooner."""

    fingerprint: bytes
    reply: bytes | None

    def answer(self, receipt: IdempotencyKey) -> bytes | Invalid | Gone:
        if receipt.fingerprint != self.fingerprint:
            return Invalid(
                "this Idempotency-Key was already used for a different request",
                "Use a new key for each new request.",
                field="Idempotency-Key",
            )
        if self.reply is None:
            return Gone(
                "this request was already applied, and its answer is no longer kept",
                "Do not send it again. The stream's window holds the answers to recent samples.",
            )
        return self.reply
