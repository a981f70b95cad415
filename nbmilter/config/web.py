"""The web interface and the digests.

Settings that would carry passwords over the network in clear are refused here.
"""

import re
from typing import Annotated
from urllib.parse import urlsplit

from nbmilter.config.mta import Address
from nbmilter.config.section import Section, about

SHORTEST_SECRET = 8
_URL = re.compile(r"https?://(?:[A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?(?:/[A-Za-z0-9_~-]+)*/?")
_MAIL_ADDRESS = re.compile(r"[A-Za-z0-9._+=-]+@[A-Za-z0-9.-]+")


class WebSettings(Section, frozen=True, kw_only=True):
    password: Annotated[str, about("The password of the login `admin`.")]
    address: Annotated[str, about("Where to listen: HOST:PORT or [IPV6]:PORT.")] = "127.0.0.1:8025"
    url: Annotated[
        str | None,
        about("Where users reach the pages, such as `https://mail.example.org/spam`. Digests link to it."),
    ] = None
    certificate: Annotated[str | None, about("A PEM certificate chain. With it, HTTPS is spoken.")] = None
    key: Annotated[str | None, about("The private key, if the certificate's file does not hold it.")] = None
    metrics_token: Annotated[
        str | None, about("The bearer token with which Prometheus reads `/metrics`; off until set.")
    ] = None

    def __post_init__(self) -> None:
        for name, secret in (("password", self.password), ("metrics_token", self.metrics_token)):
            if secret is not None and len(secret) < SHORTEST_SECRET:
                raise ValueError(f"{name} is too easy to guess. Use at least {SHORTEST_SECRET} characters")
        if self.endpoint.path:
            raise ValueError("the web interface listens on TCP. Write its address as HOST:PORT")
        if self.url is not None and not _URL.fullmatch(self.url):
            raise ValueError(f'url "{self.url}" is not of the form https://HOST or https://HOST/PATH')
        if self.key and not self.certificate:
            raise ValueError("key needs a certificate")
        if not self.endpoint.is_local and not (self.url and self.secure):
            raise ValueError(
                f"on {self.address} passwords could cross the network in clear. Listen on loopback, or set "
                "an https url and either a certificate or a TLS proxy in front"
            )

    @property
    def endpoint(self) -> Address:
        return Address.parse(self.address)

    @property
    def public_url(self) -> str:
        """The start of every link, without a final slash."""
        return (self.url or f"{'https' if self.certificate else 'http'}://{self.endpoint}").rstrip("/")

    @property
    def prefix(self) -> str:
        """The path under which the pages live; "" for the root."""
        return urlsplit(self.public_url).path

    @property
    def secure(self) -> bool:
        return self.public_url.startswith("https:")

    @property
    def proxied(self) -> bool:
        """Whether browsers speak TLS to something else, which must then be a proxy."""
        return self.secure and not self.certificate


class DigestSettings(Section, frozen=True, kw_only=True):
    send: Annotated[bool, about("Tell users by mail which of their messages were held.")] = True
    hours: Annotated[float, about("The least time between two digests to one user.", least=0.25)] = 24
    sender: Annotated[
        str | None, about("The address in `From`; postmaster at the recipient's domain unless set.")
    ] = None
    link_days: Annotated[float, about("Days that the link in a digest works.", least=0.01, most=90)] = 7

    def __post_init__(self) -> None:
        if self.sender is not None and not _MAIL_ADDRESS.fullmatch(self.sender):
            raise ValueError(f'sender "{self.sender}" is not a bare address such as spam@example.org')
