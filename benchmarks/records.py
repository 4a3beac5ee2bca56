"""The benchmark records, from the folder that DYNNET_DATA names, and Markdown output."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np


def path(folder: str, name: str) -> Path:
    if "DYNNET_DATA" not in os.environ:
        sys.exit("Set DYNNET_DATA to the folder of benchmark records.")
    return Path(os.environ["DYNNET_DATA"], folder, f"{name}.csv")


def read(folder: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and the outputs of one record. A series has no input columns."""
    table = np.genfromtxt(path(folder, name), delimiter=",", names=True)

    def columns(prefix: str) -> np.ndarray:
        chosen = [table[column] for column in table.dtype.names if column.startswith(prefix)]
        return np.column_stack(chosen) if chosen else np.empty((len(table), 0))

    return columns("u"), columns("y")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Each row as soon as it is ready, since one may take minutes."""
    print("|", " | ".join(header), "|")
    print("|", " | ".join("---" for _ in header), "|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
