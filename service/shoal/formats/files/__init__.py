"""A file or a pipe of any length: `source` reads it in pieces, which `framing` cuts at messages."""
