"""What one request may bring. docs/limits.md states each of these."""

MAX_BODY_BYTES = 32 * 2**20  # as sent, and again once decompressed
MAX_ROWS = 100_000
MAX_FEATURES = 1024
MAX_VALUES = 4 * 2**20  # rows times features, which a sparse body could otherwise blow up
MAX_NAME_LENGTH = 200

# Requests queued behind a commit, and the bytes of their samples: for a stream, and in a process.
MAX_WAITING_PER_STREAM = 2048
MAX_WAITING_BYTES_PER_STREAM = 64 * 2**20
MAX_WAITING = 16_384
MAX_WAITING_BYTES = 512 * 2**20
