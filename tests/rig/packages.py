"""Debian's packages, unpacked in the cache instead of installed.

`python -m tests.rig.packages [NAME...]` fetches ahead of time; without names, all that the tests use.
A name is a key of PARTS or any Debian package.
"""

import functools
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from tests.rig.cache import Unavailable, cache, cached, own_folder

PARTS = {
    "postfix": ["postfix"],
    "dovecot": ["dovecot-core", "dovecot-imapd", "dovecot-lmtpd", "dovecot-sieve"],
    "postgresql": ["?and(?name(^postgresql-[0-9]+$),?reverse-depends(?exact-name(postgresql)))"],
    "pgbouncer": ["pgbouncer"],
    "exim": ["exim4-daemon-heavy"],
    "opendkim": ["opendkim"],
    "rspamd": ["rspamd"],
    "postfix-sqlite": ["postfix-sqlite"],
}
# Programs of which the system's copy will do, and the packages that hold them.
TOOLS = {
    "bogofilter": ["bogofilter-bdb"],
    "chromium": ["chromium", "fonts-dejavu-core"],
    "ip": ["iproute2"],
    "openssl": ["openssl"],
    "spamc": ["spamc"],
    "strace": ["strace"],
    "systemd-analyze": ["systemd"],
}
PROGRAM_FOLDERS = ["usr/lib/chromium", "usr/lib/postgresql/*/bin", "usr/sbin", "usr/bin", "sbin", "bin"]
LIBRARY_FOLDERS = ["usr/lib/postfix", "usr/lib/{arch}", "usr/lib/{arch}/*", "lib/{arch}", "usr/lib"]


@dataclass(frozen=True)
class Unpacked:
    """Some packages and the dependencies that the system lacks, laid out under `root` as under /."""

    root: Path

    @property
    def environment(self) -> dict[str, str]:
        """The variables with which programs under `root` find their libraries."""
        arch = sysconfig.get_config_var("MULTIARCH")
        found = [path for pattern in LIBRARY_FOLDERS for path in self.root.glob(pattern.format(arch=arch))]
        return {"LD_LIBRARY_PATH": ":".join(str(path) for path in found if path.is_dir())}

    def program(self, name: str) -> Path:
        """A script that becomes the program, with `environment` set."""
        script = self.root / "launch" / name
        found = [path for folder in PROGRAM_FOLDERS for path in self.root.glob(f"{folder}/{name}")]
        if not found:
            raise FileNotFoundError(f"no program {name} under {self.root}")
        variables = self.environment | self._fonts() | self._units()
        exports = "".join(f"export {key}={shlex.quote(value)}\n" for key, value in variables.items())
        draft = own_folder(script.parent) / f"{name}.{threading.get_native_id()}"
        draft.write_text(f'#!/bin/sh\n{exports}exec {shlex.quote(str(found[0]))} "$@"\n')
        draft.chmod(0o755)
        draft.rename(script)
        return script

    def _units(self) -> dict[str, str]:
        units = [self.root / lib / "systemd/system/sysinit.target" for lib in ("lib", "usr/lib")]
        folders = [str(path.parent) for path in units if path.exists()]
        return {"SYSTEMD_UNIT_PATH": f"{folders[0]}:"} if folders else {}

    def _fonts(self) -> dict[str, str]:
        fonts = self.root / "usr/share/fonts"
        if not fonts.exists():
            return {}
        settings = self.root / "fonts.conf"
        if not settings.exists():
            settings.write_text(
                f"<fontconfig><dir>{fonts}</dir><dir>/usr/share/fonts</dir>"
                f"<cachedir>{self.root}/font-cache</cachedir></fontconfig>"
            )
        return {"FONTCONFIG_FILE": str(settings)}


@functools.cache
def unpacked(name: str) -> Unpacked:
    """The part or package `name`, downloaded on first use."""
    if name == "dovecot":
        _link_dovecot()
    return Unpacked(cached(name, functools.partial(_unpack, name)))


def tool(name: str) -> Path:
    """The path of a program in TOOLS, or in the package of its own name. An installed one will do."""
    installed = shutil.which(name)
    return (
        Path(installed)
        if installed
        else unpacked(name).program(f"{name}-bdb" if name == "bogofilter" else name)
    )


def _unpack(name: str, root: Path) -> None:
    print(f"Fetching {name} into {cache()}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=cache()) as archives:
        _apt(
            cached("apt", lambda state: _apt(state, "update", "--error-on=any")),
            *("install", "--download-only", "--reinstall", "--no-install-recommends", "--yes"),
            f"--option=Dir::Cache::archives={archives}",
            *(PARTS | TOOLS).get(name, [name]),
        )
        for archive in Path(archives).glob("*.deb"):
            if not archive.name.startswith("libc6_"):  # it only works with its own loader
                subprocess.run(["dpkg", "-x", archive, root], check=True, umask=0o022)
    subprocess.run(["chmod", "-R", "ug-s", root], check=True)  # leave no set-uid program lying about
    if name == "dovecot":
        for path in [*root.glob("usr/*bin/*"), *root.glob("usr/lib/dovecot/**/*")]:
            _patch(
                path, {b"/usr/lib/dovecot": bytes(_SHORT / "l"), b"/usr/bin/doveconf": bytes(_SHORT / "dc")}
            )
    if name == "exim":  # it will not start without its account, and we create none
        _patch(root / "usr/sbin/exim4", {b"Debian-exim\0": b"mail".ljust(12, b"\0")})


def _apt(state: Path, *arguments: str) -> None:
    """Run apt-get with the system's sources, but lists of our own and none of the system's hooks."""
    if not shutil.which("apt-get"):
        raise Unavailable("the test servers come from Debian's packages, and this system has no apt-get")
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w") as settings:
        settings.write(
            f'#clear APT::Update; #clear DPkg; Debug::NoLocking "true"; APT::Sandbox::User "root";\n'
            f'Dir::State::lists "{state}/lists"; Dir::Cache "{state}"; Dir::Log "{state}";\n'
            f'Dir::State::extended_states "{state}/extended_states";\n'
        )
        settings.flush()
        done = subprocess.run(
            ["apt-get", "-qq", "-c", settings.name, *arguments], capture_output=True, text=True
        )
    if done.returncode:
        if state.name == "apt":  # the lists may name versions that have left the mirror: renew them next time
            shutil.rmtree(state, ignore_errors=True)
        raise Unavailable(f"apt-get {arguments[0]} failed: {done.stderr.strip()}")


# Dovecot has two paths compiled in. Our copy gets paths of the same length instead, which are links.
_SHORT = Path(f"/tmp/nb{os.geteuid() % 16**7:07x}")


def _link_dovecot() -> None:
    for link, target in {"l": "usr/lib/dovecot", "dc": "usr/bin/doveconf"}.items():
        draft = own_folder(_SHORT) / str(os.getpid())
        draft.symlink_to(cache() / "dovecot" / target)
        draft.rename(_SHORT / link)


def _patch(path: Path, replacements: dict[bytes, bytes]) -> None:
    if path.is_file() and not path.is_symlink():
        content = path.read_bytes()
        for old, new in replacements.items():
            content = content.replace(old, new)
        path.write_bytes(content)


def main(names: list[str]) -> int:
    missing = False
    for name in names or [*PARTS, *TOOLS]:
        try:
            print(f"{name}: {tool(name) if name in TOOLS else unpacked(name).root}")
        except Unavailable as reason:
            print(f"{name}: {reason}", file=sys.stderr)
            missing = True
    # Outside CI the tests that need a missing part skip, and say so.
    return int(missing and bool(names or os.environ.get("CI")))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
