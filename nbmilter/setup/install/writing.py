"""Shows a plan, and writes its files. Those of a set-up that is in force stay until connect.sh runs."""

import difflib
import os
import shutil
from pathlib import Path

from nbmilter.errors import NbmilterError
from nbmilter.setup.install.plan import InstallPlan
from nbmilter.setup.install.previous import SAVED, STAGED
from nbmilter.setup.install.settings_text import text_of
from nbmilter.setup.postfix import PostfixLines

_PRIVATE = ("imap-password",)


def write(plan: InstallPlan) -> None:
    """Write all the files, or none if one exists that is not from an earlier `init`."""
    for path in plan.files:
        if os.path.lexists(path) and not plan.previous:
            raise NbmilterError(
                f"{path} exists, and init overwrites only its own set-up. Move it away, or name another "
                "folder with --config. With --dry-run it only prints."
            )
    mask = os.umask(0o022)  # Dovecot's accounts must be able to read their files
    try:
        plan.folder.mkdir(parents=True, exist_ok=True)
        if plan.previous:
            _save_previous(plan)
        for path, text in plan.files.items():
            _put(plan, path.name, text, staged=plan.switches and path.name != "connect.sh")
        if plan.switches:
            _put(plan, "undo.sh", plan.render("undo.sh"), staged=True)
    except PermissionError as error:
        raise NbmilterError(
            f"Cannot write in {plan.folder}. Run init as root, or name another file with --config."
        ) from error
    finally:
        os.umask(mask)


def _save_previous(plan: InstallPlan) -> None:
    saved, staged = plan.folder / SAVED, plan.folder / STAGED
    saved.mkdir(0o700, exist_ok=True)
    for path in filter(Path.exists, plan.files):
        if not (path.name == "connect.sh" and staged.exists()):  # that one has never run
            shutil.copy2(path, saved)
    shutil.rmtree(staged, ignore_errors=True)
    if plan.switches:
        staged.mkdir(0o700)


def _put(plan: InstallPlan, name: str, text: str, *, staged: bool) -> None:
    path = plan.folder / (STAGED if staged else "") / name
    path.touch(0o640 if name in (plan.config.name, *_PRIVATE) else 0o644)
    path.write_text(text)


def report(plan: InstallPlan, *, written: bool) -> str:
    differences = _differences(plan) if plan.previous else ""
    return plan.render("report.txt", files=plan.files, differences=differences, written=written)


def _differences(plan: InstallPlan) -> str:
    """What would change in Postfix and in the files of the previous set-up."""
    assert plan.previous
    live = plan.previous.live
    changes = plan.lines.differing_from(live)
    texts = {"Postfix": (_listed(changes.as_in(live)), _listed(changes))}
    for path, text in plan.files.items():
        if path.suffix != ".sh":
            texts[str(path)] = (text_of(path) if path.exists() else "", text)
    # No context lines: the settings may hold passwords.
    return "\n".join(
        line
        for name, (old, new) in texts.items()
        for line in difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, n=0, lineterm="")
        if not line.startswith(("@@", "+++"))
    )


def _listed(lines: PostfixLines) -> str:
    main = [f"{name} = {value}" for name, value in lines.main.items() if value is not None]
    return "\n".join([*main, *filter(None, lines.master.values())])
