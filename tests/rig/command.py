"""Runs `nbmilter` commands inside the test's own process, which is much quicker than starting one."""

from click.testing import CliRunner

from nbmilter.cli import cli


def run(data_dir, *arguments, status=0, input=None):
    """Return click's result. An exception that a user would see as a traceback fails the test."""
    words = [str(word) for word in ("--data-dir", data_dir, *arguments)]
    result = CliRunner().invoke(cli, words, input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result
