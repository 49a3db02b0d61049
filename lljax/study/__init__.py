"""The loop that every study shares. Subclass `Study` to write one of your own."""

from lljax.study.loop import Study

__all__ = ["Study"]
