"""Tables as people save them, read and written. Nothing here knows of traffic."""

from roadcast.tables.cells import read_cells, sheet_names
from roadcast.tables.header import read_table
from roadcast.tables.numbers import parse_numbers
from roadcast.tables.writing import TableWriter, write_table

__all__ = ["TableWriter", "parse_numbers", "read_cells", "read_table", "sheet_names", "write_table"]
