"""Where a sparse connection has its entries, and the spectrum of a square one.

Nothing here forms a large matrix in full: the work is proportional to the number of entries.
"""

import math
from typing import Any

import numpy as np

from dynnet.model.connections import Shape
from dynnet.model.spec import InitSpec

_LARGEST_DENSE_SPECTRUM = 200
_DEFAULT_REWIRING = 0.1


def draw_entries(init: InitSpec, shape: Shape, random: np.random.Generator) -> np.ndarray:
    """Rows of (position in delays, to, from), in ascending order."""
    taps, rows, columns = shape
    positions = [
        tap * rows * columns + np.unique(_positions(init, rows, columns, random))
        for tap in range(taps)
    ]
    return np.column_stack(np.unravel_index(np.concatenate(positions), shape)).astype(np.int64)


def _positions(init: InitSpec, rows: int, columns: int, random: np.random.Generator) -> np.ndarray:
    """The entries of one matrix, as to · columns + from."""
    units = np.arange(rows)
    if init.topology == "random":
        count = max(1, round((init.density or 1) * rows * columns))
        return random.choice(rows * columns, count, replace=False, shuffle=False)
    if init.topology == "small_world":
        reach = max(1, round(init.density * rows / 2)) if init.density else 2
        offsets = np.r_[-reach:0, 1 : reach + 1]
        sources = (units[:, None] + offsets) % rows
        rewiring = _DEFAULT_REWIRING if init.rewiring is None else init.rewiring
        moved = random.random(sources.shape) < rewiring
        sources[moved] = random.integers(rows, size=moved.sum())
        return (units[:, None] * rows + sources).ravel()
    ring = units * rows + (units - 1) % rows
    if init.topology == "ring":
        return ring
    jump = init.jump or max(2, math.isqrt(rows))
    starts = np.arange(0, rows - jump + 1, jump)
    ends = (starts + jump) % rows
    return np.concatenate([ring, starts * rows + ends, ends * rows + starts])


def tap_matrices(entries: np.ndarray | None, values: np.ndarray, size: int) -> list[Any]:
    """A square connection's matrix at each delay. A large sparse one stays sparse."""
    if values.ndim == 3:
        return list(values)
    if entries is None:
        taps, units = np.indices(values.shape).reshape(2, -1)
        entries, values = np.column_stack([taps, units, units]), values.ravel()
    shape = (int(entries[:, 0].max()) + 1, size, size)
    if size <= _LARGEST_DENSE_SPECTRUM:
        full = np.zeros(shape)
        full[tuple(entries.T)] = values
        return list(full)
    from scipy.sparse import csr_array

    at_tap = (entries[:, 0] == tap for tap in range(shape[0]))
    return [csr_array((values[here], entries[here, 1:].T), shape[1:]) for here in at_tap]


def spectral_radius(matrix: Any) -> float:
    """The largest magnitude of a matrix's eigenvalues."""
    if matrix.shape[0] <= _LARGEST_DENSE_SPECTRUM:
        return float(np.abs(np.linalg.eigvals(matrix)).max())
    if isinstance(matrix, np.ndarray):
        return _iterated_radius(matrix)
    from scipy.sparse.csgraph import connected_components

    # The eigenvalues are those of the groups of units that feed one another.
    _, labels = connected_components(matrix, connection="strong")
    radius, sizes = 0.0, np.bincount(labels)
    if (alone := sizes[labels] == 1).any():
        radius = float(np.abs(matrix.diagonal()[alone]).max())
    for label in np.flatnonzero(sizes > 1):
        units = np.flatnonzero(labels == label)
        radius = max(radius, _group_radius(matrix[units][:, units]))
    return radius


def _group_radius(matrix: Any) -> float:
    size = matrix.shape[0]
    if matrix.nnz == size:  # A ring, whose eigenvalues are all of one magnitude.
        return float(np.exp(np.log(np.abs(matrix.data)).mean())) if matrix.data.all() else 0.0
    if size <= _LARGEST_DENSE_SPECTRUM:
        return spectral_radius(matrix.toarray())
    return _iterated_radius(matrix)


def _iterated_radius(matrix: Any) -> float:
    """A random matrix's eigenvalues crowd the rim of a disc, where Arnoldi iteration is slow and
    can miss the largest. A high power of the matrix spreads them out."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    size = matrix.shape[0]
    power = math.isqrt(size)
    vector, growth = np.random.default_rng(0).standard_normal(size), []
    for _ in range(4 * power):
        vector = matrix @ (vector / np.linalg.norm(vector))
        if not vector.any():
            return 0.0
        growth.append(np.log(np.linalg.norm(vector)))
    estimate = float(np.exp(np.mean(growth[power:])))
    scaled = matrix / estimate

    def raised(vector: np.ndarray) -> np.ndarray:
        for _ in range(power):
            vector = scaled @ vector
        return vector

    operator = LinearOperator(matrix.shape, raised, dtype=float)
    try:
        largest = eigs(
            operator, 2, v0=vector, ncv=30, tol=1e-12, maxiter=4, return_eigenvectors=False
        )
    except ArpackError:
        return estimate
    return estimate * float(np.abs(largest).max()) ** (1 / power)


def largest_singular_value(matrix: Any) -> float:
    """The most that a matrix stretches any vector."""
    if matrix.shape[0] <= _LARGEST_DENSE_SPECTRUM:
        return float(np.linalg.norm(matrix, 2))
    from scipy.sparse.linalg import aslinearoperator, eigsh

    operator = aslinearoperator(matrix)
    start = np.random.default_rng(0).standard_normal(matrix.shape[0])
    if not (matrix @ start).any():
        return 0.0
    squares = eigsh(operator.T @ operator, 1, v0=start, tol=1e-6, return_eigenvectors=False)
    return math.sqrt(squares[0])
