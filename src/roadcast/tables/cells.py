"""A text file, workbook or Parquet file as a grid of text."""

import csv
import gzip
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import python_calamine
from numpy.typing import NDArray

from roadcast.errors import InputError, listed

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
_EXCEL_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb2312"]
_SEPARATORS = "\t;|, "  # Ties go to the earlier: a comma beside semicolons is a decimal mark.
_DAMAGE = (EOFError, zlib.error, csv.Error, pa.ArrowException, python_calamine.CalamineError)


class EmptyTableError(InputError):
    """A file or sheet with nothing in it."""


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Turn what goes wrong while a file is read into a message."""
    if not path.exists() or path.is_dir():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}.", "Give the path of a file.")
    try:
        yield
    except (OSError, *_DAMAGE) as error:
        raise InputError(f"{path} cannot be read: {error}.", "Check that it is whole, or export it again.") from error


def sheet_names(path: Path | str) -> list[str]:
    """The sheets of a workbook; none for any other file."""
    path = Path(path)
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return []
    with opening(path), pd.ExcelFile(path, engine="calamine") as workbook:
        return [str(name) for name in workbook.sheet_names]


def read_cells(path: Path | str, *, encoding: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """Every cell as stripped text, indexed by line number, without empty rows. A workbook's first sheet by default."""
    path = Path(path)
    with opening(path):
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            columns, lines = _columns_of(_sheet_rows(path, sheet))
        elif path.suffix.lower() in PARQUET_SUFFIXES:
            columns, lines = _parquet_columns(path)
        else:
            columns, lines = _text_columns(_utf8(path, encoding))
    filled = np.zeros(len(lines), dtype=bool)
    width = 0
    for position, column in enumerate(columns):
        columns[position] = column = _unguard(pc.utf8_trim_whitespace(column))
        has_text = np.asarray(pc.binary_length(column)) > 0
        filled |= has_text
        width = position + 1 if has_text.any() else width
    if not width:
        raise EmptyTableError(f"{path} is empty.", "Export it again.")
    cells = pd.DataFrame({i: pd.array(column, dtype="str") for i, column in enumerate(columns[:width])}, copy=False)
    cells.index = pd.Index(lines)
    return cells if filled.all() else cells[filled]


def _unguard(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, r"^'('*[=+\-@\t\r])", r"\1")


def blank_lines(path: Path, encoding: str | None) -> list[int]:
    """The lines of a text file that do not even hold separators."""
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return []
    return [number for number, line in enumerate(_utf8(path, encoding).splitlines(), 1) if not line.strip(b" ")]


def _utf8(path: Path, encoding: str | None) -> bytes:
    raw = path.read_bytes()
    raw = gzip.decompress(raw) if path.suffix.lower() == ".gz" else raw
    try:
        text = raw.decode(encoding) if encoding else _decode(raw)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as {encoding}: {error}.", "Give another --encoding.") from error
    if text is None or "\0" in text[:4096]:
        raise InputError(f"{path} is not text in a usual encoding.", "Save it as CSV in UTF-8, or give --encoding.")
    return text.removeprefix("\ufeff").encode()


def _decode(raw: bytes) -> str | None:
    matches = charset_normalizer.from_bytes(raw, cp_isolation=_EXCEL_ENCODINGS, threshold=100)
    # Tables are not prose, so their "chaos" says little: valid UTF-8 is UTF-8, and a tie goes to Western Europe.
    best = min(matches, key=lambda m: (m.encoding != "utf_8", m.chaos, m.encoding == "gb2312"), default=None)
    return None if best is None else str(best)


def _split(line: str, separator: str) -> list[str]:
    return next(
        csv.reader([line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True), []
    )


def _dialect(data: bytes) -> tuple[str, int]:
    """The separator that cuts most of the first lines alike, and into how many cells."""
    lines = [line.decode(errors="ignore") for line in data[: 1 << 22].splitlines()[:200] if line.strip()]
    best = (0.0, ",", 1)
    for separator in _SEPARATORS:
        if separator == " " and best[0]:
            break
        widths = Counter(len(_split(line, separator)) for line in lines if separator in line)
        widths.pop(1, None)
        if widths:
            width = max(widths, key=lambda cells: (widths[cells], cells))
            # Commas also stand in numbers and titles, so they must cut clearly more lines than another separator.
            score = widths.total() / (2 if separator == "," else 1) if separator != " " else widths[width]
            if score > best[0] and (separator != " " or score > len(lines) / 2):
                best = (score, separator, width)
    return best[1:]


def _text_columns(data: bytes) -> tuple[list[pa.ChunkedArray], NDArray[np.int64]]:
    separator, width = _dialect(data)
    if separator == " " or width == 1 or f'{separator} "'.encode() in data[: 1 << 16]:
        # Arrow's quick parser knows neither runs of spaces nor a space before a quote.
        return _columns_of([_split(line, separator) for line in data.decode().splitlines()])
    ragged: dict[int, list[str]] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number] = _split(row.text, separator)
        return "skip"

    names = [str(position) for position in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data if data.endswith(b"\n") else data + b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 26),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
    )
    lines = np.arange(1, len(table) + len(ragged) + 1)
    if not ragged:
        return table.columns, lines
    extra, _ = _columns_of([row + [""] * (width - len(row)) for row in ragged.values()])
    even = table.columns + [pa.chunked_array([pa.repeat(pa.scalar("", pa.large_string()), len(table))])] * len(extra)
    aside = np.array(list(ragged))
    order = np.argsort(np.concatenate([np.delete(lines, aside - 1), aside]), kind="stable")
    return [pa.chunked_array(a.chunks + b.chunks).take(order) for a, b in zip(even, extra, strict=False)], lines


def _columns_of(rows: Sequence[Sequence[str]]) -> tuple[list[pa.ChunkedArray], NDArray[np.int64]]:
    width = max(map(len, rows), default=0)
    padded = ([*row, *[""] * (width - len(row))] for row in rows)
    columns = [pa.chunked_array([column], pa.large_string()) for column in zip(*padded, strict=True)]
    return columns, np.arange(1, len(rows) + 1)


def _sheet_rows(path: Path, sheet: str | None) -> list[list[str]]:
    names = sheet_names(path)
    if sheet is not None and sheet not in names:
        raise InputError(f"{path} has no sheet '{sheet}'.", f"Its sheets are {listed(names)}.")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About merged cells, not used here.
        frame = pd.read_excel(path, sheet or names[0], engine="calamine", header=None, dtype=object, na_filter=False)
    return [[_cell_text(cell) for cell in row] for row in frame.to_numpy().tolist()]


def _cell_text(cell: object) -> str:
    if isinstance(cell, timedelta):  # A time of day in the format [h]:mm, which alone can show 24:00.
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if pd.isna(cell) else str(cell)


def _parquet_columns(path: Path) -> tuple[list[pa.ChunkedArray], NDArray[np.int64]]:
    frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=frame.index.names == [None] and frame.index.dtype.kind == "i")
    texts = [[[str(name)], as_text(column)] for name, column in frame.items()]
    columns = [pa.chunked_array([pa.array(list(part), pa.large_string()) for part in parts]) for parts in texts]
    return columns, np.arange(1, len(frame) + 2)


def as_text(column: pd.Series) -> pd.Series:
    """A typed column as a file would hold it: 12.0 is "12", and a missing value is empty."""
    text = column.astype("str").fillna("")
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text
