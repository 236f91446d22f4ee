"""What one request may bring. docs/limits.md states each of these."""

MAX_BODY_BYTES = 32 * 2**20  # as sent, and again once decompressed
MAX_ROWS = 100_000
MAX_FEATURES = 1024
MAX_VALUES = 4 * 2**20  # rows times features, which a sparse body could otherwise blow up
MAX_NAME_LENGTH = 200
