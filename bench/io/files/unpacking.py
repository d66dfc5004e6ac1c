"""Read the bytes of a table that may be compressed or stored in an archive."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from bench.errors import InputError, format_option
from bench.io.column_names import resolve_name
from bench.io.limits import check_limit

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": partial(pa.input_stream, compression="zstd"),
}
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz")
_UNPACKING_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)
_CHUNK_BYTES = 2**18
# Files that macOS, Office and the UCI repository add.
_HIDDEN_MEMBER = re.compile(r"(?:^|/)(?:__MACOSX/|\.(?!\.?/)|~\$|Index$)")
_DOCUMENTATION_STEM = re.compile(
    r"(?i)read.?me.*|licen[cs]e|citation|change.?log|code.?book|meta.?data|datapackage"
)
_DOCUMENTATION_SUFFIXES = (".md", ".pdf", ".html", ".doc", ".docx", ".names", ".info")


class UnpackedFile(NamedTuple):
    content: bytes
    suffix: str
    """The lowercase suffix, which selects the reader."""
    member: str = ""
    """The file's name in its archive, or empty."""
    sheet: str | None = None
    """The `sheet` option, unless it selected the member."""


def strip_archive_suffixes(path: Path | str) -> Path:
    """Return the file name without compression and archive suffixes: `x.csv` for `x.csv.gz`."""
    name = Path(Path(path).name)
    while name.suffix.lower() in (*_DECOMPRESSORS, *_ARCHIVE_SUFFIXES):
        name = Path(name.stem)
    return name


def unpack_file(
    path: Path, sheet: str | None, is_table: Callable[[str, bytes], bool], max_bytes: int
) -> UnpackedFile:
    """Read `path`, decompress it, and extract its table if it is an archive.

    `is_table` takes a member's suffix and first bytes. `sheet` selects among several tables.
    """
    try:
        check_limit(path.stat().st_size, max_bytes, "bytes")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    try:
        content, suffix = _decompress(content, path, max_bytes)
        if suffix not in _ARCHIVE_SUFFIXES:
            return UnpackedFile(content, suffix, sheet=sheet)
        members = _list_members(content, suffix)
        candidates = _find_tables(members, is_table)
        member = _select_member(candidates, sheet)
        check_limit(members[member].size, max_bytes, "bytes when unpacked")
        content, suffix = _decompress(members[member].open().read(), Path(member), max_bytes)
        return UnpackedFile(content, suffix, member, sheet if len(candidates) == 1 else None)
    except _UNPACKING_ERRORS:
        raise InputError(
            f"Cannot unpack the file: it is damaged, truncated or not a {path.suffix} file."
        ) from None
    except RuntimeError as error:  # `zipfile` raises it for encryption and unsupported methods.
        reason = "it is encrypted" if "encrypted" in str(error) else error
        raise InputError(f"Cannot unpack the file: {reason}. Extract the table first.") from None


def _decompress(content: bytes, path: Path, max_bytes: int) -> tuple[bytes, str]:
    """Return the decompressed content and the suffix of its format."""
    suffix = path.suffix.lower()
    if suffix not in _DECOMPRESSORS:
        return content, suffix
    # The first pass only counts, so that an oversized file is rejected in constant memory.
    with _DECOMPRESSORS[suffix](io.BytesIO(content)) as stream:
        byte_count = 0
        while chunk := stream.read(_CHUNK_BYTES):
            byte_count += len(chunk)
            check_limit(byte_count, max_bytes, "bytes when unpacked")
    with _DECOMPRESSORS[suffix](io.BytesIO(content)) as stream:
        inner_suffix = ".tar" if suffix == ".tgz" else Path(path.stem).suffix.lower()
        return stream.read(byte_count), inner_suffix


class _Member(NamedTuple):
    size: int
    open: Callable[[], IO[bytes] | Any]


def _list_members(content: bytes, suffix: str) -> dict[str, _Member]:
    """Return the regular files by name, without hidden ones."""
    if suffix == ".zip":
        archive = zipfile.ZipFile(io.BytesIO(content))
        members = {
            info.filename: _Member(info.file_size, partial(archive.open, info))
            for info in archive.infolist()
            if not info.is_dir()
        }
    else:
        tar = tarfile.TarFile(fileobj=io.BytesIO(content))
        members = {
            info.name: _Member(info.size, partial(tar.extractfile, info))
            for info in tar
            if info.isfile()
        }
    return {name: member for name, member in members.items() if not _HIDDEN_MEMBER.search(name)}


def _find_tables(members: dict[str, _Member], is_table: Callable[[str, bytes], bool]) -> list[str]:
    """Return the names of the members that are tables or, without any, that could be."""
    names = [
        name
        for name in members
        if Path(name).suffix.lower() not in (*_DOCUMENTATION_SUFFIXES, *_ARCHIVE_SUFFIXES)
    ]
    tables = [
        name
        for name in names
        if not _DOCUMENTATION_STEM.fullmatch(Path(name).stem)
        and (
            Path(name).suffix.lower() in _DECOMPRESSORS
            or is_table(Path(name).suffix.lower(), members[name].open().read(_CHUNK_BYTES))
        )
    ]
    if not names:
        raise InputError(f"The archive contains no table: {', '.join(members) or 'it is empty'}.")
    return tables or names


def _select_member(names: list[str], sheet: str | None) -> str:
    if len(names) == 1:  # Like a workbook with one sheet: a test file need not match `sheet`.
        return names[0]
    if sheet is None:
        raise InputError(
            f"The archive contains several tables: {', '.join(names[:30])}. Select one with "
            f"{format_option('sheet')}.",
            parameter="sheet",
        )
    matches = [
        name for name in names if sheet in (Path(name).name, strip_archive_suffixes(name).stem)
    ]
    return matches[0] if len(matches) == 1 else resolve_name(str(sheet), names, "archive member")
