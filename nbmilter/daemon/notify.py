"""What the service tells systemd about itself (sd_notify(3)). Without systemd it says nothing."""

import logging
import os
import socket
import time

log = logging.getLogger(__name__)

# Three reports to a watchdog period, so that one late report does not end the service.
REPORTS_PER_PERIOD = 3


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that no program that we start can speak for us.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        period = int(os.environ.pop("WATCHDOG_USEC", "0")) / 1e6
        self._report_every = period / REPORTS_PER_PERIOD
        self._reported = 0.0
        self._status, self._well = "", True

    def ready(self, status: str) -> None:
        self._status = status
        self._send(f"READY=1\nSTATUS={status}")

    def reloading(self) -> None:
        self._send(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")

    def stopping(self) -> None:
        self._send("STOPPING=1")

    def health(self, well: bool) -> None:
        """Call often. While all is well the watchdog hears of it as often as it needs to."""
        if well != self._well:
            self._well = well
            self._send(f"STATUS={self._status if well else 'No worker answers'}")
        now = time.monotonic()
        if well and self._report_every and now - self._reported >= self._report_every:
            self._reported = now
            self._send("WATCHDOG=1")

    def _send(self, state: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(state.encode(errors="replace"), socket.MSG_DONTWAIT, self._address)
        except OSError as error:
            log.warning("cannot reach systemd: %s", error.strerror)
