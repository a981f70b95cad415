"""The `nbmilter` command. Each subcommand has a module, which imports what is slow only when it runs."""

import gc
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from nbmilter.cli.context import Context
from nbmilter.errors import NbmilterError
from nbmilter.text import printable

# Command: module, in the order that `--help` shows them.
COMMANDS = {
    "init": "init",
    "doctor": "doctor",
    "demo": "demo",
    "serve": "serve",
    "sync": "sync",
    "learn": "learn",
    "check": "check",
    "forget": "forget",
    "eval": "evaluate",
    "stats": "stats",
    "trace": "trace",
    "lessons": "lessons",
    "quarantine": "quarantine",
    "digest": "digest",
    "backup": "data",
    "restore": "data",
    "move": "data",
    "verify": "data",
    "rebuild": "data",
    "erase": "data",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"nbmilter.cli.{COMMANDS[cmd_name]}")
        return next(
            found
            for found in vars(module).values()
            if isinstance(found, click.Command) and found.name == cmd_name
        )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NbmilterError as error:
            raise click.ClickException(printable(str(error))) from error
        except click.NoSuchOption as error:
            if any(error.option_name in option.opts for option in self.params):
                raise click.UsageError(f"Put {error.option_name} before the command's name.", ctx) from error
            raise
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(printable(f"{where}{error.strerror or error}.")) from error


@click.group("nbmilter", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--config",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    envvar="NBMILTER_CONFIG",
    help="The settings. Without this or --data-dir, /etc/nbmilter/config.yaml is read if it exists.",
)
@click.option(
    "--data-dir",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Where lessons and held mail are kept. The first lesson or `serve` creates it.",
)
@click.version_option(package_name="nbmilter", message="nbmilter %(version)s")
@click.pass_context
def cli(ctx: click.Context, config: Path | None, data_dir: Path | None) -> None:
    """A self-learning spam filter for Postfix and Dovecot."""
    gc.enable()  # `__main__` turns it off for the start
    ctx.obj = ctx.with_resource(Context(config, data_dir, ctx.invoked_subcommand))
