"""A data folder whose disk can be made full.

Where this user may mount one, it is a small tmpfs, which a ballast file fills: writes fail with ENOSPC. Elsewhere the
service's RLIMIT_FSIZE is set to zero: writes fail with EFBIG, though the disk does not look full beforehand.
"""

import resource
import subprocess
from contextlib import contextmanager, suppress


class Tmpfs:
    method = "a tmpfs"

    def __init__(self, folder):
        self._ballast = folder / "ballast"

    @contextmanager
    def full(self, _members):
        with suppress(OSError), self._ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        try:
            yield
        finally:
            self._ballast.unlink()


class FileSizeLimit:
    method = "RLIMIT_FSIZE"

    @contextmanager
    def full(self, members):
        usual = resource.getrlimit(resource.RLIMIT_FSIZE)
        self._limit(members, (0, usual[1]))
        try:
            yield
        finally:
            self._limit(members, usual)

    @staticmethod
    def _limit(members, limits):
        for member in members:
            if member.process.poll() is None:
                resource.prlimit(member.process.pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def disk_at(folder, *, may_mount=True):
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=512m", "tmpfs", folder]
    if not may_mount or subprocess.run(mount, capture_output=True, check=False).returncode:
        yield FileSizeLimit()
        return
    try:
        yield Tmpfs(folder)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
