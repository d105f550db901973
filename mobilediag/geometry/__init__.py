"""Graph to Plan: regions, fusion and Loops. Pure arithmetic, no I/O."""

from mobilediag.geometry.dispatch import lower
from mobilediag.geometry.traits import GeometryTraits, geometry_traits

__all__ = ["GeometryTraits", "geometry_traits", "lower"]
