"""Runs `nbmilter` with a clock that a test can set, as the machine's own must not be.

Its arguments are a file with the clock's error, then the command. Upkeep comes each second, not each minute.
"""

import mmap
import struct
import sys
import time
from pathlib import Path

DAY = 86400


class WrongClock:
    def __init__(self, folder: Path):
        folder.mkdir(exist_ok=True)
        self._path = folder / "clock-error"
        self._path.write_bytes(bytes(8))
        self.prefix = (sys.executable, "-P", __file__, self._path)

    def set(self, days):
        with self._path.open("r+b") as file:
            file.write(struct.pack("d", days * DAY))


if __name__ == "__main__":
    with Path(sys.argv[1]).open("rb") as file:
        error, real = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ), time.time
    time.time = lambda: real() + struct.unpack("d", error)[0]
    sys.argv = sys.argv[2:]

    from nbmilter.__main__ import main
    from nbmilter.daemon import background

    background.UPKEEP_SECONDS = 1.0
    main()
