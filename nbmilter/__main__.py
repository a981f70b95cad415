"""Starts the `nbmilter` command."""

import atexit
import gc
import os
import signal
import sys

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


def _interrupt(*_: object) -> None:
    """End as on Ctrl-C, which cleans up. `timeout` signals twice, which must not cut that short."""
    for number in _ENDINGS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def main() -> None:
    # Importing makes no garbage and exiting need not collect any. That is a fifth of a short command.
    gc.disable()
    atexit.register(gc.freeze)
    gc.set_threshold(20_000)  # bulk work keeps many small tuples alive, and makes few cycles
    # Our arrays are small: BLAS threads would only slow the start, and make forking unsafe.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    for number in _ENDINGS:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)

    from nbmilter.cli import cli

    cli(prog_name="nbmilter")


if __name__ == "__main__":
    main()
