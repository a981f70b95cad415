"""A filesystem of its own, in memory, which can really be full."""

import errno
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.rig.cache import Unavailable


class SmallDisk:
    def __init__(self, megabytes):
        self._size = megabytes << 20

    def __enter__(self):
        self.path = Path(tempfile.mkdtemp(prefix="nbmilter-disk-"))
        done = self._mount(f"size={self._size}")
        if done.returncode:
            self.path.rmdir()
            raise Unavailable(f"cannot mount a tmpfs: {done.stderr.strip()}")
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.path], check=True)
        self.path.rmdir()

    def _mount(self, options):
        command = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", self.path]
        return subprocess.run(command, capture_output=True, text=True)

    @contextmanager
    def full(self, *, but=0):
        """Leave no more than `but` bytes free."""
        self._mount(f"remount,size={min(shutil.disk_usage(self.path).used + but + (16 << 20), self._size)}")
        with (self.path / "filler").open("wb", 0) as filler:
            try:
                while filler.write(bytes(1 << 20)):
                    pass
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(max(filler.tell() - but, 0))
        try:
            yield
        finally:
            (self.path / "filler").unlink()
            self._mount(f"remount,size={self._size}").check_returncode()
