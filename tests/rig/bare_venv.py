"""`python -m tests.rig.bare_venv DIR` makes a virtual environment where python3-venv is missing."""

import shlex
import shutil
import sys
import venv
from pathlib import Path

from tests.rig.cache import Unavailable
from tests.rig.packages import unpacked

SYSTEM_AUTHORITIES = Path("/etc/ssl/certs/ca-certificates.crt")


def main(folder: Path):
    root = unpacked("python3-pip-whl").root
    venv.create(folder, symlinks=True)
    (wheel,) = root.glob("usr/share/python-wheels/pip-*.whl")
    (packages,) = folder.glob("lib/python*/site-packages")
    shutil.unpack_archive(wheel, packages, "zip")
    if not SYSTEM_AUTHORITIES.exists():
        # Debian's pip insists on that file. Its package, a dependency, was unpacked too.
        bundle = folder / "authorities.pem"
        bundle.write_bytes(b"\n".join(map(Path.read_bytes, root.glob("usr/share/ca-certificates/*/*.crt"))))
        source = packages / "pip/_vendor/certifi/core.py"
        source.write_text(source.read_text().replace(str(SYSTEM_AUTHORITIES), str(bundle)))
    (folder / "bin/pip").write_text(f'#!/bin/sh\nexec {shlex.quote(str(folder))}/bin/python -m pip "$@"\n')
    (folder / "bin/pip").chmod(0o755)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]).absolute())
    except Unavailable as reason:
        sys.exit(f"Install python3-venv, then try again: {reason}")
