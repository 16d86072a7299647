"""Paths, folders, archives and frames, each opened as the tables that it holds."""

import csv
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

import pyarrow as pa

from forven_core.errors import DataError
from forven_core.markets.reader import limits
from forven_core.markets.reader.delimited import BLOCK_CHARACTERS, open_delimited, text_blocks
from forven_core.markets.reader.documents import open_json, open_workbook
from forven_core.markets.reader.options import Options
from forven_core.markets.reader.table import Table, parse_columns
from forven_core.markets.reader.typed import open_feather, open_frame, open_parquet
from forven_core.text import printable

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | Path | Sequence[str | Path] | pd.DataFrame | pd.Series[Any]"
T = TypeVar("T")

_BINARY = {
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".feather", ".arrow"), open_feather),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), open_workbook),
}
_JSON = (".json", ".jsonl", ".ndjson")
_DATA = (*_BINARY, *_JSON, ".csv", ".tsv", ".txt", ".gz", ".zip")
_FORMATS = "Give CSV, JSON, Parquet, Feather or Excel, or a gzip or zip of them."
_UNPACKING_ERRORS = (zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError)


def each_table(source: Source, options: Options, read: Callable[[Table], T]) -> list[T]:
    """Calls `read` on each table of the source while its file is open."""
    opener, columns = _Opener(options), parse_columns(options.columns)

    def assigned(table: Table) -> T:
        table.assign(columns)
        return read(table)

    if not isinstance(source, str | Path | list | tuple):
        with explained("The frame"):
            return [assigned(open_frame(cast("pd.DataFrame", source), opener.budget))]
    results = []
    for path in _files([source] if isinstance(source, str | Path) else source):
        with explained(path.name), path.open("rb") as file, opener.streams:
            results += [assigned(table) for table in opener.tables(path.name, file, path.stat().st_size)]
    return results


def _files(given: Sequence[object]) -> list[Path]:
    files = []
    for each in given:
        if not isinstance(each, str | Path):
            raise DataError(f"Cannot read a list of {type(each).__name__}. Give paths or a pandas DataFrame.")
        path = Path(os.path.expanduser(each))  # noqa: PTH111 - pathlib's raises for ~$book.xlsx
        with explained(path.name[:100]):
            if path.is_dir():
                files += sorted(child for child in path.iterdir() if _holds_data(child) and child.is_file())
            elif path.is_file():
                files.append(path)
            else:
                raise DataError(f"{path} is not a file. Check the path.")
    if not files:
        raise DataError(
            f"There are no files of data in {', '.join(map(str, given)) or 'the list'}. {_FORMATS}"
        )
    limits.check_count("The import", len(files), limits.MAX_FILES, "files")
    label = files[0].name if len(files) == 1 else "The import"
    limits.check_bytes(label, sum(file.stat().st_size for file in files), limits.MAX_BYTES)
    return files


def _holds_data(path: PurePath) -> bool:
    name = path.name.lower()
    return path.suffix.lower() in _DATA and not name.startswith((".", "~$", "readme", "license", "licence"))


@contextmanager
def explained(label: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise DataError(
            f"{label} cannot be read as {getattr(error, 'encoding', 'text')}. Save it as UTF-8, "
            "or pass --encoding, such as utf-16 or cp1252."
        ) from error
    except (pa.ArrowException, OSError, EOFError, csv.Error, *_UNPACKING_ERRORS) as error:
        cause = printable(str(error).partition("\n")[0])[:160].rstrip(".")
        raise DataError(f"{label} cannot be read: {cause}. {_FORMATS}") from error


class _Opener:
    def __init__(self, options: Options) -> None:
        self.budget = limits.Budget()
        self.streams = ExitStack()
        self._encoding = options.encoding or "utf-8-sig"

    def tables(self, label: str, file: IO[bytes], packed: int) -> Iterator[Table]:
        """`packed` is the size on disk."""
        name = PurePath(label.lower())
        if name.suffix != ".zip":
            yield self._table(label, file, packed)
            return
        archive = zipfile.ZipFile(file)
        limits.check_count(label, len(archive.infolist()), limits.MAX_FILES, "files")
        members = [each for each in archive.infolist() if _holds_data(PurePath(each.filename))]
        if not members:
            raise DataError(f"{label} holds no files of data. {_FORMATS}")
        # zipfile never yields more than a member's stated size.
        unpacked = sum(member.file_size for member in members)
        limits.check_bytes(label, unpacked, limits.MAX_BYTES)
        limits.check_unpacking(label, packed, unpacked)
        for member in sorted(members, key=lambda each: each.filename):
            inner = f"{label}/{printable(member.filename)[-100:]}"
            if inner.lower().endswith(".zip"):
                raise DataError(f"{inner} is a zip inside a zip. Unpack the outer one, and give its folder.")
            try:
                stream = archive.open(member)
            except RuntimeError as error:  # a password, or a method that zipfile lacks
                raise DataError(
                    f"{inner} is encrypted or packed in an unusual way. Unpack it first."
                ) from error
            with stream:
                yield self._table(inner, stream, member.compress_size)

    def _table(self, label: str, file: IO[bytes], packed: int) -> Table:
        name = PurePath(label.lower())
        if name.suffix == ".gz":
            name, file = name.with_suffix(""), cast(IO[bytes], gzip.GzipFile(fileobj=file))
        if name.suffix in _BINARY:
            if not isinstance(file, io.BufferedReader):  # These formats seek, which is slow in an archive.
                chunks = self._counted(label, iter(lambda: file.read(BLOCK_CHARACTERS), b""), packed)
                file = io.BytesIO(b"".join(chunks))
            return _BINARY[name.suffix](label, file, self.budget)
        try:
            text = self.streams.enter_context(io.TextIOWrapper(file, self._encoding))
        except (LookupError, ValueError):
            raise DataError(f"{self._encoding[:40]!r} is no encoding. Give one such as utf-16.") from None
        if name.suffix not in _JSON:
            return open_delimited(label, self._counted(label, text_blocks(label, text), packed), self.budget)
        limits.check_bytes(label, packed, limits.MAX_DOCUMENT_BYTES)
        blocks = iter(lambda: text.read(BLOCK_CHARACTERS), "")
        document = "".join(self._counted(label, blocks, packed, limits.MAX_DOCUMENT_BYTES))
        return open_json(label, document, self.budget, one_a_line=name.suffix != ".json")

    def _counted(
        self, label: str, blocks: Iterator[Any], packed: int, limit: int | None = None
    ) -> Iterator[Any]:
        size = 0
        for block in blocks:
            size += len(block)
            self.budget.spend(label, size=len(block))
            limits.check_bytes(label, size, limit or limits.MAX_BYTES)
            limits.check_unpacking(label, packed, size)
            yield block
