"""A self-learning naive Bayes spam filter for Postfix and Dovecot."""

from typing import TYPE_CHECKING

from nbmilter.errors import NbmilterError

if TYPE_CHECKING:
    from nbmilter.engine import Engine, Lesson

__all__ = ["Engine", "Lesson", "NbmilterError"]


def __getattr__(name: str) -> object:
    """Import the engine, and with it numpy, only when it is asked for, so that `--help` is instant."""
    if name not in __all__:
        raise AttributeError(f"module 'nbmilter' has no attribute {name!r}")
    import nbmilter.engine

    return getattr(nbmilter.engine, name)
