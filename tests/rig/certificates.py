"""A throw-away certificate authority, and its certificate for localhost."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.rig.packages import tool


@dataclass(frozen=True)
class Certificates:
    authority: Path
    certificate: Path
    key: Path


def make_certificates(folder: Path) -> Certificates:
    def request(name, *extensions, signer=()):
        command = [tool("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += [
            "-nodes",
            "-subj",
            f"/CN={name}",
            "-keyout",
            f"{name}.key",
            "-out",
            f"{name}.pem",
            *signer,
        ]
        command += [word for extension in extensions for word in ("-addext", extension)]
        command += ["-config", os.devnull]  # an unpacked openssl has no settings of its own
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    request("authority", "keyUsage=critical,keyCertSign", "basicConstraints=critical,CA:TRUE")
    request(
        "localhost",
        "subjectAltName=DNS:localhost,IP:127.0.0.1",
        "basicConstraints=CA:FALSE",
        signer=("-CA", "authority.pem", "-CAkey", "authority.key"),
    )
    return Certificates(folder / "authority.pem", folder / "localhost.pem", folder / "localhost.key")
