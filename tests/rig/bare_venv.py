"""`python -m tests.rig.bare_venv DIR` makes a virtual environment where python3-venv is missing."""

import subprocess
import sys
import venv
from pathlib import Path

from tests.rig.cache import Unavailable
from tests.rig.packages import unpacked


def main(folder: Path):
    root = unpacked("python3-pip-whl").root
    venv.create(folder, symlinks=True)
    # The package's dependencies include the authorities' certificates if the system lacks them.
    if certificates := list(root.glob("usr/share/ca-certificates/mozilla/*.crt")):
        bundle = folder.absolute() / "authorities.pem"
        bundle.write_bytes(b"\n".join(path.read_bytes() for path in certificates))
        (folder / "pip.conf").write_text(f"[global]\ncert = {bundle}\n")
    (wheel,) = root.glob("usr/share/python-wheels/pip-*.whl")
    subprocess.run(
        [folder / "bin/python", wheel / "pip", "install", "--quiet", "--no-index", wheel], check=True
    )


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except Unavailable as reason:
        sys.exit(f"Install python3-venv, then try again: {reason}")
