"""For each row of table.cpp: what PyTorch calls it, and how to draw its arguments.

Arguments come in the order of the C++ parameters, with an options struct spelled out field by field. Those with
one-letter names go to PyTorch by position and the others by name; None leaves both sides at their default. Where Reel
differs on purpose, the function here says how.
"""

from . import layers, pointwise, shapes
from .rows import ROWS

__all__ = ["ROWS", "layers", "pointwise", "shapes"]
