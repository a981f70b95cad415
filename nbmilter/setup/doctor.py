"""Checks of the live set-up. They send no mail and change no setting."""

import os
import pwd
import re
import socket
import stat
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.config.mta import Address
from nbmilter.errors import NbmilterError
from nbmilter.imap.client.checks import check_logins
from nbmilter.mta.smtp.probe import PROBE_SECONDS, OpenRelayError, probe
from nbmilter.setup.findings import Finding
from nbmilter.setup.model_checks import check_model
from nbmilter.setup.postfix_checks import check_postfix
from nbmilter.store.site import DATABASE_FILE
from nbmilter.users.addresses import Users

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def examine(settings: Settings, config: Path | None) -> Iterator[Finding]:
    """Run every check. Root becomes the data directory's owner for good, to meet what the service meets."""
    yield from _attempt("permissions", lambda: _permissions(settings, config))
    yield from _attempt("postfix", lambda: check_postfix(settings))
    yield from _become_owner(Path(settings.data_dir), config)
    checks = {
        "daemon": _daemon,
        "next hop": _next_hops,
        "aliases": _aliases,
        "allow list": _allow_lists,
        "imap": _imap,
        "model": check_model,
    }
    for topic, check in checks.items():
        yield from _attempt(topic, partial(check, settings))


def _attempt(topic: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    """One check's failure must not hide the faults that the others would find."""
    try:
        yield from check()
    except (NbmilterError, OSError) as error:
        yield Finding("fault", topic, str(error))


def _become_owner(data_dir: Path, config: Path | None) -> Iterator[Finding]:
    uid = data_dir.stat().st_uid if os.geteuid() == 0 and data_dir.exists() else 0
    try:
        owner = pwd.getpwuid(uid)
    except KeyError:  # an owner with no name is not a service's account
        return
    if not uid:
        return
    os.initgroups(owner.pw_name, owner.pw_gid)
    os.setgid(owner.pw_gid)
    os.seteuid(uid)
    # Python's own library and ours: we go on importing from both.
    closed = [path for path in (os.__file__, __file__) if not os.access(path, os.R_OK, effective_ids=True)]
    reads_settings = not config or os.access(config, os.R_OK, effective_ids=True)
    os.seteuid(0)
    if not reads_settings:
        fix = f"Run: chgrp {owner.pw_gid} {config}; chmod 640 {config}"
        yield Finding("fault", "permissions", f"{owner.pw_name} cannot read {config}. {fix}")
    if closed:
        text = f"{owner.pw_name} cannot read {Path(closed[0]).parent}, so these checks run as root."
        yield Finding("warning", "permissions", f"{text} Install in /opt/nbmilter, with the system's Python.")
    else:
        os.setuid(uid)


def _permissions(settings: Settings, config: Path | None) -> Iterator[Finding]:
    faults = []
    data_dir = Path(settings.data_dir)
    if data_dir.exists():
        folder = data_dir.stat()
        if folder.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            faults.append(
                f"Others can look into {data_dir}, which holds private mail. Run: chmod 700 {data_dir}"
            )
        if any(path.lstat().st_uid != folder.st_uid for path in data_dir.glob(f"{DATABASE_FILE}*")):
            faults.append(
                f"Files in {data_dir} are not its owner's. Run: chown -R --reference={data_dir} {data_dir}"
            )
    for path in _secret_files(settings, config):
        if path.exists() and path.stat().st_mode & stat.S_IROTH:
            faults.append(f"Every user can read {path}, which holds a secret. Run: chmod o= {path}")
    yield from (Finding("fault", "permissions", fault) for fault in faults)
    if not faults:
        yield Finding("ok", "permissions", "Mail and secrets are closed to other users.")


def _secret_files(settings: Settings, config: Path | None) -> set[Path]:
    logins = (settings.imap, *settings.imap.accounts) if settings.imap else ()
    names = [login.password_file for login in logins]
    names += [listener.key or listener.certificate for listener in settings.listen]
    if settings.web:
        names.append(settings.web.key or settings.web.certificate)
    has_password = settings.web or re.search(r"//[^/@]*:[^/@]*@|password=", settings.database or "")
    return {Path(name) for name in names if name} | ({config} if config and has_password else set())


def reachable(address: Address) -> Address:
    """Where this machine connects to something that listens on the address."""
    return replace(address, host=_WILDCARDS.get(address.host, address.host))


def _daemon(settings: Settings) -> Iterator[Finding]:
    if not settings.listen:
        yield Finding(
            "warning", "daemon", "The settings have no `listen`, so no mail is filtered. Run `nbmilter init`."
        )
    for listener in settings.listen:
        address = reachable(listener.endpoint)
        try:
            if address.path:
                with socket.socket(socket.AF_UNIX) as client:
                    client.settimeout(PROBE_SECONDS)
                    client.connect(address.path)
            else:
                socket.create_connection((address.host, address.port), PROBE_SECONDS).close()
        except OSError as error:
            fix = "Start it with `systemctl start nbmilter`; `journalctl -u nbmilter` says why it stopped."
            yield Finding(
                "fault", "daemon", f"Nothing answers on {address} ({error.strerror or error}). {fix}"
            )
        else:
            yield Finding("ok", "daemon", f"The {listener.placement} listener answers on {address}.")


def _next_hops(settings: Settings) -> Iterator[Finding]:
    routed = {
        listener.route: listener for listener in settings.listen if listener.route and not listener.maildir
    }
    for route, listener in routed.items():
        try:
            probe(listener)
        except NbmilterError as error:
            yield Finding(
                "fault", "open relay" if isinstance(error, OpenRelayError) else "next hop", str(error)
            )
        else:
            closed = ", and relays for nobody" if listener.traits.public else ""
            yield Finding("ok", "next hop", f"{route} answers{closed}.")


def _aliases(settings: Settings) -> Iterator[Finding]:
    problems = Users(settings).problems()
    for problem in problems:
        yield Finding(
            "warning", "aliases", f"{problem} Let the service read it, or take it out of `aliases`."
        )
    if settings.aliases and not problems:
        yield Finding("ok", "aliases", "Every table can be read.")


def _allow_lists(settings: Settings) -> Iterator[Finding]:
    overrides = [*settings.domains.values(), *settings.users.values()]
    if (settings.allow or any(rules.allow for rules in overrides)) and not settings.trusted_verifiers:
        text = "`allow` helps only mail from a network that has sent that sender's good mail before."
        fix = "Name your DKIM verifier in `trusted_verifiers`, or teach one message with `learn --ham`."
        yield Finding("warning", "allow list", f"{text} {fix}")


def _imap(settings: Settings) -> Iterator[Finding]:
    problems = check_logins(settings)
    yield from (Finding("fault", "imap", problem) for problem in problems)
    if settings.imap and not problems:
        yield Finding("ok", "imap", "The logins work.")
