"""Array types shared by the package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.signedinteger[Any]]
type Bools = NDArray[np.bool_]
