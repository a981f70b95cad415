"""The base of every group of settings, and the way that a setting carries its documentation."""

import msgspec


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A group of settings. `__post_init__` raises ValueError for values that contradict each other."""


def about(description: str, *, least: float | None = None, most: float | None = None) -> msgspec.Meta:
    """Annotate a setting. The settings reference is generated from these descriptions."""
    return msgspec.Meta(description=description, ge=least, le=most)
