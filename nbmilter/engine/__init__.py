"""Check, learn and forget: the one path that every way in takes."""

from nbmilter.engine.engine import Engine, Explanation
from nbmilter.engine.learning.lesson import Lesson, Outcome, Result, Source
from nbmilter.engine.reading import Reading

__all__ = ["Engine", "Explanation", "Lesson", "Outcome", "Reading", "Result", "Source"]
