"""Signed, expiring tokens for links and cookies. Every host of a site has the same secret."""

import hashlib
import hmac
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode

_TOKEN = re.compile(r"(?P<signed>(?P<text>[\w-]*)\.(?P<until>[0-9]{1,12}))\.(?P<signature>\w+)", re.ASCII)
_SIGNATURE_BYTES = 16  # written in hex, as mail clients leave a final "-" or "_" out of a link


def same(given: str, expected: str) -> bool:
    """Compare with a secret, in a time that does not tell how much of it was right."""
    return hmac.compare_digest(
        *(hashlib.sha256(text.encode(errors="surrogatepass")).digest() for text in (given, expected))
    )


class Signer:
    """Tokens made for one purpose are worthless for any other."""

    def __init__(self, secret: bytes, purpose: str) -> None:
        self._key = hmac.digest(secret, f"web {purpose}".encode(), "sha256")

    def signature(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(errors="replace"), "sha256")[:_SIGNATURE_BYTES].hex()

    def sign(self, text: str, until: float) -> str:
        signed = f"{urlsafe_b64encode(text.encode()).decode().rstrip('=')}.{until:.0f}"
        return f"{signed}.{self.signature(signed)}"

    def verify(self, token: str, now: float) -> str | None:
        """Return the text that was signed, or None if the token was altered or has expired."""
        match = _TOKEN.fullmatch(token)
        if match and same(match["signature"], self.signature(match["signed"])) and now < int(match["until"]):
            return urlsafe_b64decode(match["text"] + "==").decode()
        return None


def link_signer(secret: bytes) -> Signer:
    """Signs the user whose held mail a digest's link opens."""
    return Signer(secret, "link")
