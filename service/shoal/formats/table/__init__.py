"""CSV and TSV as loggers and spreadsheets save them.

`layout` finds the separator and the header, `rows` cuts the text into cells, and `columns`
decides what each column is, with `numbers` and `clock` to read its cells.
"""

from shoal.block import Block
from shoal.errors import Invalid
from shoal.formats.bodies import as_text
from shoal.formats.options import ReadOptions
from shoal.formats.table.rows import TableReader


def read_csv(body: bytes, options: ReadOptions) -> Block:
    text = as_text(body, options.encoding)
    block = TableReader(options).read(text)
    if block is None:
        raise Invalid("There are no samples.", "Send at least one row with a reading.")
    if block.names is None and "text" in block.left_out.values() and text.splitlines() == [text]:
        raise Invalid(
            "The body is one line of words and numbers, as when `curl -d` drops line ends.",
            "Use `curl --data-binary`, or end the line.",
        )
    return block
