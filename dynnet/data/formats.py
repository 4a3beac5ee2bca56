"""Each kind of data file, read through its own library into a table."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dynnet.data.bulk import connect, literal_path
from dynnet.data.columns import numbered
from dynnet.data.table import Table
from dynnet.data.text import read_text
from dynnet.data.workbooks import read_workbook
from dynnet.errors import DataError


def read_table(
    path: Path, wanted: Collection[str], sheet: str | None, decimal: str | None
) -> Table:
    """A file's table, read by its suffix. Any suffix that isn't known means text."""
    suffix = path.suffix.casefold()
    try:
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
            return read_workbook(path, wanted, sheet, decimal)
        if suffix not in _READERS:
            return read_text(path, decimal)
        path.open("rb").close()  # So that a missing file reads the same in every format.
        return _READERS[suffix](path)
    except (DataError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        if isinstance(error, OSError) and error.strerror:
            raise DataError(f"{path}: {error.strerror}. Check the file's name.") from None
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DataError(
            f"{path}: this can't be read as a {suffix or 'text'} file: {cause}. "
            "Check its suffix, or save it again."
        ) from error


def _read_parquet(path: Path) -> Table:
    with connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        relation = connection.read_parquet(literal_path(path), hive_partitioning=False)
        as_text = [
            f"#{n}::VARCHAR" if kind.id.startswith(("date", "time")) else f"#{n}"
            for n, kind in enumerate(relation.types, start=1)
        ]
        arrays = relation.project(", ".join(as_text)).fetchnumpy().values()
        return Table(str(path), [_column(array) for array in arrays], [relation.columns])


def _read_npy(path: Path) -> Table:
    return _from_variables(path, {"": np.load(path, allow_pickle=False)})


def _read_npz(path: Path) -> Table:
    with np.load(path, allow_pickle=False) as archive:
        return _from_variables(path, dict(archive))


def _read_mat(path: Path) -> Table:
    from scipy.io import loadmat

    try:
        with warnings.catch_warnings(action="ignore"):
            variables = dict(_flatten(loadmat(path, simplify_cells=True, appendmat=False)))
    except NotImplementedError:
        raise DataError(f"{path}: this is a v7.3 file. In MATLAB, use save -v7.") from None
    return _from_variables(path, variables)


def _flatten(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """MATLAB's numeric variables and fields, with time as the first axis: it is the longer one."""
    for name, value in struct.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{name}.")
        elif not name.startswith("__") and type(value) is np.ndarray and value.size:
            if value.dtype == object and len({np.shape(cell) for cell in value.flat}) == 1:
                value = np.array(value.tolist())  # A sequence with one cell for each time step.
            if value.dtype.kind in "biufc" and value.ndim <= 2:
                yield prefix + name, value.T if value.shape[0] < value.shape[-1] else value


def _from_variables(path: Path, variables: Mapping[str, np.ndarray]) -> Table:
    """A column for each vector and each column of a matrix: u, or u1, u2, ..."""
    columns: dict[str, Any] = {}
    variables = {name: array for name, array in variables.items() if array.ndim > 0}
    for name, array in variables.items():
        if array.dtype.names:
            columns |= {field: _column(array[field]) for field in array.dtype.names}
        elif _has_time_first(array):
            matrix = array[:, None] if array.ndim == 1 else array
            names = numbered(name, matrix.shape[1])
            columns |= {name: _column(matrix[:, n]) for n, name in enumerate(names)}
        elif len(variables) == 1:
            raise DataError(
                f"{path}: the array has shape {array.shape}. Save one of shape (time, columns)."
            )
    if not columns:
        raise DataError(f"{path}: it holds no vectors or matrices. Save the signals as those.")
    headers = [list(columns), [name.rpartition(".")[2] for name in columns]]
    lone = len(variables) == 1 and not any(array.dtype.names for array in variables.values())
    unnamed = lone and "" in variables
    return Table(str(path), list(columns.values()), [] if unnamed else headers, positional=lone)


def _has_time_first(array: np.ndarray) -> bool:
    """Whether an array is a vector, or a matrix that isn't so wide as to look transposed."""
    return array.ndim == 1 or (array.ndim == 2 and array.shape[1] <= max(100, 10 * len(array)))


def _column(array: np.ndarray) -> Any:
    """Real numbers as an array, with NaN where they are masked. Anything else as text."""
    if array.dtype.kind in "biuf":
        masked = np.ma.is_masked(array)
        return np.ma.filled(array.astype(float), np.nan) if masked else np.asarray(array)
    if array.dtype.kind in "SM":  # Bytes and dates.
        array = array.astype(str)
    return ["" if cell is None else str(cell) for cell in array.tolist()]


_READERS: dict[str, Callable[[Path], Table]] = {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
    ".npy": _read_npy,
    ".npz": _read_npz,
    ".mat": _read_mat,
}
