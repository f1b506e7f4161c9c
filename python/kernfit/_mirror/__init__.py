"""Bounds on a density, by mirroring.

Reflections in the faces of a box tile space with copies of it, so whatever mass a kernel puts
outside comes back in, at any bandwidth. `bounds` is (d, 2), with infinities for open sides.
"""

from kernfit._mirror.reflection import MAX_IMAGES, fold, images, too_many_images
from kernfit._mirror.sums import MirroredSums, bounded_sums
from kernfit._mirror.window import flat_stretch, log_crowd, narrowed

__all__ = [
    "MAX_IMAGES",
    "MirroredSums",
    "bounded_sums",
    "flat_stretch",
    "fold",
    "images",
    "log_crowd",
    "narrowed",
    "too_many_images",
]
