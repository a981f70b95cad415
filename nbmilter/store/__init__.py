"""Everything that is kept, and the only SQL."""

from nbmilter.store.site import Store

__all__ = ["Store"]
