"""What one request may bring. docs/settings.md states those that users plan for."""

MAX_BODY_BYTES = 32 * 2**20  # as sent, and again once decompressed
MAX_ROWS = 100_000
MAX_FEATURES = 4096
MAX_VALUES = 4 * 2**20  # rows times features, which a sparse body could otherwise blow up
MAX_NAME_LENGTH = 200
MAX_TAGS = 32  # fields, in a stream
MAX_TAG_LENGTH = 2**14
MAX_TEXT_BYTES = 64 * 2**20  # of tags or repeated text in a batch, once each row has its own
MAX_STATES = 64  # values of one field
MAX_FEATURE_CHANGES = 2000  # in a stream's life
MAX_WORKBOOK_BYTES = 4 * 2**30  # of memory, to open one
MAX_LINE_LENGTH = 2**18  # of CSV or line protocol
MAX_SERIES = 10_000  # streams that one InfluxDB write reaches
MAX_MESSAGES = 10_000  # in a batch

# Requests queued behind a commit, and the bytes of their samples: for a stream, and in a process.
MAX_WAITING_PER_STREAM = 2048
MAX_WAITING_BYTES_PER_STREAM = 64 * 2**20
MAX_WAITING = 16_384
MAX_WAITING_BYTES = 512 * 2**20

MAX_DOCUMENT_BYTES = 8 * 2**20  # a JSON body that is not samples: settings, critiques, a refit
MAX_ARCHIVE_BYTES = 2**40  # an import, which Redis must also have room for
MAX_DOCUMENT_ENTRIES = 80_000  # room for `MAX_CRITIQUES` with every field
MAX_BODY_SECONDS = 120
MAX_HELD_BYTES = 512 * 2**20  # for bodies and replies in a process; one key gets half
MAX_MEMORY_WAIT_SECONDS = 10
MAX_CONNECTIONS = 16_384  # to a process
MAX_HEAD_BYTES = 2**16  # of a request's line and headers
MAX_SILENT_SECONDS = 10  # before a new connection's first request
MAX_IDLE_SECONDS = 75  # between requests
MAX_UNREAD_SECONDS = 60  # for which a client takes nothing of its reply
MAX_KEY_LENGTH = 255  # of an Idempotency-Key
MAX_API_KEYS = 100_000
MAX_PAGE_ROWS = 100_000
MAX_FOLLOWERS = 256  # open event streams in a process

MAX_JOBS = 1000  # queued or running, on all streams
MAX_JOBS_PER_STREAM = 16
MAX_JOB_ATTEMPTS = 3
KEPT_JOBS = 20  # ended ones of each kind, for a stream
KEPT_JOB_BYTES = 64 * 2**20

MAX_CRITIQUES = 10_000  # in a request or a page
MAX_CRITIQUED_SAMPLES = 1_000_000  # in a stream
MAX_LABELLERS = 100  # of one sample
MAX_REVIEW = 500
