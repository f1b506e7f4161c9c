"""The window of a density after some of its continuous columns are integrated out."""

import numpy as np

from kernfit._columns.layout import Whitening
from kernfit._types import Floats

# (1 - r^2)^b for b = 0 to 3. Integrating out two columns raises b by one.
_BETA_FAMILY = ("uniform", "epanechnikov", "biweight", "triweight")


def marginal_kernel(kernel: str, product: bool, d: int, n_kept: int, has_matrix: bool) -> str:
    """The kernel in the kept columns. Refuses where that is none of the named kernels."""
    if kernel == "gaussian" or n_kept in (0, d) or (product and not has_matrix):
        return kernel
    if not product and kernel in _BETA_FAMILY and (d - n_kept) % 2 == 0:
        power = _BETA_FAMILY.index(kernel) + (d - n_kept) // 2
        if power < len(_BETA_FAMILY):
            return _BETA_FAMILY[power]
    shape = "a product under a bandwidth matrix" if product else "radial"
    raise ValueError(
        f"kernel {kernel!r}, being {shape}, has no exact marginal on {n_kept} of {d} continuous "
        "columns among the kernels offered; fit with kernel='gaussian', or with product=True and "
        "one bandwidth per column"
    )


def marginal_whitening(whitening: Whitening, kept: list[int]) -> tuple[Whitening, Floats]:
    """The coordinates of the kept columns, and the matrix that takes the joint's points to them.

    A radial kernel's ellipsoid H H' projects to its kept block, of which any square root serves.
    """
    rows, centre = whitening.matrix[kept], whitening.centre[kept]
    if len(kept) == len(whitening.matrix):
        return Whitening(rows, whitening.inverse[:, kept], centre), np.eye(len(kept))
    rotation, upper = np.linalg.qr(rows.T)
    signs = np.sign(upper.diagonal())
    root = upper.T * signs
    return Whitening(root, np.linalg.inv(root), centre), rotation * signs
