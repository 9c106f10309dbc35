"""Copying a recording as it stands, while it goes on."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress

from profstubs._core import hot
from profstubs._core import logformat as fmt
from profstubs.errors import OutputExistsError, RecordingError
from profstubs.recorder import files, identity

_MOST_PASSES = 8


def take(folder: str, path: str | os.PathLike[str] | None) -> str:
    """Copy the recording in `folder`, and return the path of the copy."""
    try:
        if not any(name.endswith((fmt.SEGMENT_SUFFIX, "control")) for name in os.listdir(folder)):
            raise RecordingError(f"{folder} is not a profstubs recording")
        target = files.dated_folder("snapshot") if path is None else os.path.expanduser(path)
        if path is not None:
            os.makedirs(target, mode=0o700)
        try:
            _copy_all(folder, target)
        except BaseException:
            shutil.rmtree(target, ignore_errors=True)
            raise
    except FileExistsError as error:
        message = f"{error.filename} exists already; choose another output, or remove it"
        raise OutputExistsError(message) from None
    except OSError as error:
        if error.errno is None:
            raise
        raise RecordingError(f"cannot take a snapshot of {folder}: {error}") from None
    return os.path.abspath(target)


def _copy_all(folder: str, target: str) -> None:
    # While we copy, a segment may be deleted or continued in a new one. Another pass then picks up
    # the newer segment, which records that. Finished segments are linked first, because the oldest
    # may be about to be deleted.
    done: set[str] = set()
    for _ in range(_MOST_PASSES):
        names = set(files.names_in(folder, fmt.SEGMENT_SUFFIX)) - done
        rest, is_whole = [], True
        for name in sorted(names, key=lambda name: (len(name), name)):
            if not _link(os.path.join(folder, name), os.path.join(target, name)):
                rest.append(name)
        for name in rest:
            is_whole &= _copy_segment(os.path.join(folder, name), os.path.join(target, name))
        done |= names
        if is_whole and not _lacks_a_successor(target):
            break
    for name in files.names_in(folder, fmt.CONTROL_SUFFIX):
        with suppress(FileNotFoundError), open(os.path.join(folder, name), "rb") as file:
            if words := fmt.unpack_control(file.read(fmt.CONTROL_BYTES)):
                stopped = fmt.pack_control(words._replace(stopped=1))
                files.write(os.path.join(target, name), stopped + file.read())


def _link(source: str, target: str) -> bool:
    """Hard-link a finished segment, which never changes. False if it has to be copied instead."""
    with suppress(OSError):
        header, _ = files.read_header(source)
        if header and header.state != fmt.State.OPEN:
            os.link(source, target)
            return True
    return False


def _copy_segment(source: str, target: str) -> bool:
    """Copy a segment as far as it has been written. False if it has been deleted."""
    try:
        # Unbuffered, because the slots must be read after the header's count. One large read could
        # fetch its bytes in any order.
        with open(source, "rb", buffering=0) as file:
            now_ns, data = hot.monotonic_ns(), file.read(fmt.HEADER_BYTES)
            if not (header := fmt.unpack_header(data)):
                if data:  # Another format, or damaged. An empty file is still being created.
                    files.write(target, data + file.read())
                return True
            slots = file.read(max(header.count * fmt.SLOT_BYTES - fmt.HEADER_BYTES, 0))
            if header.state == fmt.State.OPEN and header.is_intact and fmt.is_held(file):
                until_ns = max(now_ns - identity.to_own_clock_ns(header), header.opened_ns)
                data = fmt.pack_header(header._replace(state=fmt.State.COPIED, until_ns=until_ns))
    except FileNotFoundError:
        return False
    files.write(target, data + slots)
    return True


def _lacks_a_successor(folder: str) -> bool:
    names = files.names_in(folder, fmt.SEGMENT_SUFFIX)
    headers = [h for name in names if (h := files.read_header(os.path.join(folder, name))[0])]
    last = {(h.token, h.lane): h.state for h in sorted(headers, key=lambda h: h.sequence)}
    return fmt.State.CONTINUED in last.values()
