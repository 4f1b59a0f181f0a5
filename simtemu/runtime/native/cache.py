"""The compile cache: one file for each key. An I/O error or a damaged entry counts as a cache miss."""

from __future__ import annotations

import hashlib
import os
import threading
from contextlib import suppress

MAX_BYTES = 256 << 20
_SUFFIX = ".simtemu"
_DIGEST = hashlib.sha256().digest_size
_WRITES_PER_TRIM = 200
_writes = 0


def folder() -> str:
    if chosen := os.environ.get("SIMTEMU_CACHE_DIR"):
        return os.path.expanduser(chosen)
    import platformdirs

    return platformdirs.user_cache_dir("simtemu", appauthor=False)


def _checksum(key: str, data: bytes) -> bytes:
    # LLVM aborts the process on a damaged object file, so damage must be caught here.
    return hashlib.sha256(key.encode() + data).digest()


def read(key: str) -> bytes | None:
    path = os.path.join(folder(), key + _SUFFIX)
    try:
        with open(path, "rb") as file:
            checksum, data = file.read(_DIGEST), file.read()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # `_trim` evicts the least recently used entries, by mtime.
    return data if checksum == _checksum(key, data) else None


def write(key: str, data: bytes) -> None:
    global _writes
    home = folder()
    draft = os.path.join(home, f"{key}.{os.getpid()}.{threading.get_ident()}{_SUFFIX}")
    with suppress(OSError):
        os.makedirs(home, mode=0o700, exist_ok=True)
        with open(draft, "wb") as file:
            file.write(_checksum(key, data) + data)
        os.replace(draft, os.path.join(home, key + _SUFFIX))
        if _writes % _WRITES_PER_TRIM == 0:
            _trim(home)
        _writes += 1
    with suppress(OSError):
        os.remove(draft)


def _trim(home: str) -> None:
    entries = []
    with os.scandir(home) as listing:
        for entry in listing:
            with suppress(OSError):  # Another process may be trimming too.
                if entry.name.endswith(_SUFFIX):
                    entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += size
        if kept > MAX_BYTES:
            with suppress(OSError):
                os.remove(path)
