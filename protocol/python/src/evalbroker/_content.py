"""Files and folders in the form in which the broker stores them, and the unpacking of outputs."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import stat
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from ._errors import TransferError
from ._options import Source

_FOLDER_MARKER = b"evalbroker-folder\0"
_FILE_MARKER = b"evalbroker-file\0"  # goes before a file that happens to start with either marker


@contextlib.contextmanager
def content_of(source: Source, limit: int) -> Iterator[IO[bytes]]:
    """Opens what is to be uploaded for a source, as a file that can be read twice. A limit of 0 is none."""
    name = "the content" if isinstance(source, bytes) else os.fspath(source)

    def check(size: int) -> None:
        if 0 < limit < size:
            raise TransferError(f"{name} is larger than the broker's files.max_bytes, {limit}")

    with contextlib.ExitStack() as stack:
        content: IO[bytes]
        if not isinstance(source, bytes) and os.path.isdir(source):
            content = stack.enter_context(tempfile.TemporaryFile())
            for size in _pack(Path(source), content):
                check(size)
        else:
            file = content = (
                io.BytesIO(source) if isinstance(source, bytes) else stack.enter_context(open(source, "rb"))
            )
            start = file.read(len(_FOLDER_MARKER))
            marker = _FILE_MARKER if start.startswith((_FOLDER_MARKER, _FILE_MARKER)) else b""
            if marker or not (isinstance(source, bytes) or _is_sized(file)):
                content = stack.enter_context(tempfile.TemporaryFile())
                content.write(marker + start)
                while chunk := file.read(1 << 20):
                    content.write(chunk)
                    check(content.tell())
        check(content.seek(0, os.SEEK_END))
        yield content


def _is_sized(file: IO[bytes]) -> bool:
    """Is false for a pipe, and for the files of /proc, which claim to be empty."""
    info = os.fstat(file.fileno())
    return stat.S_ISREG(info.st_mode) and info.st_size > 0


class _Entry(tarfile.TarInfo):
    """Workers take only clean names, and tarfile would end that of a folder with a slash."""

    def get_info(self) -> dict[str, Any]:
        return {**super().get_info(), "name": self.name}


def _pack(folder: Path, to: IO[bytes]) -> Iterator[int]:
    """Writes a folder with no times and no owners. Before each entry, it yields the size that this will reach."""
    record = b"29 comment=evalbroker-folder\n"
    first = tarfile.TarInfo("evalbroker-folder")
    first.type, first.size = tarfile.XGLTYPE, len(record)
    to.write(first.tobuf(tarfile.USTAR_FORMAT) + record.ljust(tarfile.BLOCKSIZE, b"\0"))
    with tarfile.open(fileobj=to, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path in _walk(folder):
            info = path.lstat()
            entry = _Entry(path.relative_to(folder).as_posix())
            entry.mode = 0o644 if stat.S_ISREG(info.st_mode) and not info.st_mode & stat.S_IXUSR else 0o755
            if stat.S_ISREG(info.st_mode):
                entry.size = info.st_size
                yield to.tell() + entry.size
                with path.open("rb") as file:
                    archive.addfile(entry, file)
                continue
            if stat.S_ISDIR(info.st_mode):
                entry.type = tarfile.DIRTYPE
            elif stat.S_ISLNK(info.st_mode):
                entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
                _check_link(entry)
            else:
                raise TransferError(f"{path} is not a file, a folder or a link")
            archive.addfile(entry)


def _walk(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        yield path
        if path.is_dir() and not path.is_symlink():
            yield from _walk(path)


def _check_link(entry: tarfile.TarInfo) -> None:
    target = PurePosixPath(entry.linkname)
    ups = target.parts.count("..")
    if target.is_absolute() or ".." in target.parts[ups:] or ups >= len(PurePosixPath(entry.name).parts):
        raise TransferError(f"the link {entry.name!r} may lead out of its folder, to {entry.linkname!r}")


def unpack(archive: IO[bytes], folder: Path) -> None:
    """Unpacks an output into a folder, and overwrites nothing there."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".evalbroker-fetch-", dir=folder) as staging:
        try:
            _extract(archive, Path(staging))
        except tarfile.TarError as error:
            raise TransferError(f"the output is no readable archive: {error}") from error
        names = os.listdir(staging)
        for name in names:
            if os.path.lexists(folder / name):
                raise FileExistsError(f"{folder / name} already exists: remove it, or fetch into another folder")
        for name in names:
            os.rename(Path(staging, name), folder / name)


def _extract(archive: IO[bytes], root: Path) -> None:
    """An entry's folder must have come before it, so nothing is written through a link or outside the root."""
    folders = {PurePosixPath()}
    with tarfile.open(fileobj=archive, mode="r:") as entries:
        for entry in entries:
            name = PurePosixPath(entry.name)
            if name.parent not in folders or name.name in ("", "..") or entry.issparse():
                raise TransferError(f"the output has an entry that no worker makes: {entry.name!r}")
            path = root / name
            if entry.isdir():
                path.mkdir(entry.mode & 0o777 | 0o700)
                folders.add(name)
            elif entry.issym():
                _check_link(entry)
                path.symlink_to(entry.linkname)
            elif entry.isreg() and (content := entries.extractfile(entry)):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(entry.mode & 0o777)
            else:
                raise TransferError(f"the output has an entry that no worker makes: {entry.name!r}")


def read_entry(archive: IO[bytes], name: str) -> bytes:
    """Returns one file of an output."""
    with tarfile.open(fileobj=archive, mode="r:") as entries:
        for entry in entries:
            if entry.name == name and entry.isreg() and not entry.issparse() and (file := entries.extractfile(entry)):
                return file.read()
    raise TransferError(f"the output has no file {name}")
