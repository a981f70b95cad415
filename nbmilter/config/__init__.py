"""Typed, validated settings."""

from nbmilter.config.settings import Settings
from nbmilter.config.yaml_file import DEFAULT_FILE, load

__all__ = ["DEFAULT_FILE", "Settings", "load"]
