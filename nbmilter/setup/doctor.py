"""Checks of the live set-up. They deliver no mail and change no setting."""

import os
import pwd
import re
import socket
import stat
from collections.abc import Iterator
from pathlib import Path

from nbmilter.config import Settings
from nbmilter.errors import NbmilterError
from nbmilter.mta.smtp.probe import PROBE_SECONDS
from nbmilter.setup.findings import Finding, attempt
from nbmilter.setup.model_checks import check_model
from nbmilter.setup.path_checks import PathCheck
from nbmilter.setup.postfix import PostfixConfig
from nbmilter.setup.postfix_checks import check_postfix
from nbmilter.setup.service_checks import check_as_service, check_next_hops
from nbmilter.store.site import DATABASE_FILE


def examine(settings: Settings, config: Path | None) -> Iterator[Finding]:
    """Run every check. Root becomes the data directory's owner for good, to meet what the service meets."""
    yield from attempt("permissions", _permissions(settings, config))
    try:
        postfix = PostfixConfig.survey()
    except NbmilterError as error:
        postfix = PostfixConfig()
        yield Finding("fault", "postfix", str(error))
    basics = [*check_postfix(settings, postfix), *attempt("daemon", _daemon(settings))]
    yield from basics
    path = PathCheck(settings, postfix)
    # On a path that is known to be broken, a tracer would only get stuck or be delivered.
    if settings.listen and all(each.grade != "fault" for each in (*basics, *check_next_hops(settings))):
        yield from path.run()
    yield from _become_owner(Path(settings.data_dir), config)
    if path.service_findings is not None:
        yield from path.service_findings
    else:
        if settings.listen and (settings.aliases or settings.imap):
            text = "No probe reached the service, so the next checks run outside its sandbox."
            yield Finding("warning", "sandbox", text)
        yield from check_as_service(settings)
    yield from _allow_lists(settings)
    yield from attempt("model", check_model(settings))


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


def _daemon(settings: Settings) -> Iterator[Finding]:
    if not settings.listen:
        yield Finding(
            "warning", "daemon", "The settings have no `listen`, so no mail is filtered. Run `nbmilter init`."
        )
    for listener in settings.listen:
        address = listener.endpoint.from_this_machine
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


def _allow_lists(settings: Settings) -> Iterator[Finding]:
    overrides = [*settings.domains.values(), *settings.users.values()]
    if (settings.allow or any(rules.allow for rules in overrides)) and not settings.trusted_verifiers:
        text = "`allow` helps only mail from a network that has sent that sender's good mail before."
        fix = "Name your DKIM verifier in `trusted_verifiers`, or teach one message with `learn --ham`."
        yield Finding("warning", "allow list", f"{text} {fix}")
