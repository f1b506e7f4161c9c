"""Each observation's weight in a sum of fitted values, at the cost of a few kernel sums.

The fit at q gives observation i the weight w_i K(u) P(u), for the polynomial P whose coefficients
are the first column of the inverse moment matrix. K is symmetric, so the sum of those weights over
queries is itself a kernel sum: over the queries as points, with the coefficients as values.
"""

import numpy as np

from kernfit._engine import Rows, Sums, exponents, product_terms
from kernfit._slices import slices
from kernfit._types import Floats, Ints
from kernfit.inference.responses import weight_batches
from kernfit.smoother import Smoother

RTOL = 1e-10
# Entries in one batch of moment matrices: 8 MB.
BATCH_ENTRIES = 2**20


def influence(smoother: Smoother, queries: Rows, factors: Floats) -> Floats:
    """`factors` times the smoother matrix, (n,), for queries of moderate leverage."""
    sample = smoother.sample
    if smoother.window.neighbors is not None:
        # Each query has a bandwidth of its own, so K is not symmetric.
        result = np.zeros(sample.n)
        for part, matrix in weight_batches(smoother, queries):
            result += factors[part] @ matrix
        return result
    degree = smoother.degree if sample.d else 0
    powers = exponents(max(sample.d, 1), degree)
    values = _coefficients(smoother, queries, powers)
    # Seen from an observation, u has the other sign.
    values *= factors[:, None]
    values *= (-1.0) ** powers.sum(axis=1)
    swapped = sample.with_rows(*queries)
    sums = Sums(swapped, smoother.window, values, order=degree, rtol=RTOL, reused=True)
    result, rows = np.empty(sample.n), sample.rows
    for part in slices(sample.n, BATCH_ENTRIES // len(powers) ** 2):
        moments, log_scale = sums.moments(rows.take(part))
        result[part] = np.einsum("iaa->i", moments) * np.exp(log_scale)
    return result if smoother.weights is None else result * smoother.weights


def _coefficients(smoother: Smoother, queries: Rows, powers: Ints) -> Floats:
    """P's coefficients, (m, terms)."""
    degree, (terms, d) = int(powers.max()), powers.shape
    products = product_terms(d, degree)
    sums = Sums(
        smoother.sample,
        smoother.window,
        weights=smoother.weights,
        order=2 * degree,
        rtol=RTOL,
        reused=True,
    )
    coefficients = np.empty((len(queries.points), terms))
    for part in slices(len(coefficients), BATCH_ENTRIES // terms**2):
        moments, log_scale = sums.moments(queries.take(part))
        sizes = np.sqrt(np.abs(moments[:, products.diagonal(), 0]))
        sizes[sizes == 0] = 1.0
        matrices = moments[:, products, 0] / (sizes[:, :, None] * sizes[:, None])
        # Terms that the window cannot tell apart leave the weights as they are, but not the solve.
        matrices += RTOL * np.eye(terms)
        solved = np.linalg.solve(matrices, np.eye(terms)[0]) / sizes
        coefficients[part] = solved * (np.exp(-log_scale) / sizes[:, 0])[:, None]
    return coefficients
