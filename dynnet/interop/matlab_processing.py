"""MATLAB's processing functions on one input or output, reduced to a scaling and a selection."""

from dataclasses import dataclass

import numpy as np

from dynnet.errors import ModelError
from dynnet.interop.matlab_file import Saved
from dynnet.network.scaling import Units

SUPPORTED = ("mapminmax", "mapstd", "removeconstantrows", "removerows", "fixunknowns")


@dataclass(frozen=True)
class Processing:
    """processed = (units.offset + units.scale · raw)[kept]

    A removed output channel is 0 before the selection, which is its constant in raw units.
    """

    units: Units
    kept: np.ndarray

    @property
    def size(self) -> int:
        return len(self.units.scale)

    @property
    def selection(self) -> np.ndarray:
        return np.eye(self.size)[self.kept]

    @property
    def removes(self) -> bool:
        return len(self.kept) < self.size

    @property
    def scales(self) -> bool:
        return bool(self.units.offset.any() or (self.units.scale != 1).any())

    def scales_like(self, other: "Processing") -> bool:
        ours, theirs = (
            (one.units.offset[one.kept], one.units.scale[one.kept]) for one in (self, other)
        )
        return np.array_equal(self.kept, other.kept) and np.allclose(
            ours, theirs, rtol=1e-12, atol=0
        )


def read_processing(signal: Saved, *, is_output: bool) -> Processing:
    """Compose the `processFcns` of `net.inputs{i}` or `net.outputs{i}`."""
    size = read_size(signal)
    offset, scale, kept = np.zeros(size), np.ones(size), np.arange(size)
    for position, function in enumerate(signal["processFcns"].cells()):
        name = function.text()
        if name not in SUPPORTED or (name == "removerows" and is_output):
            raise unsupported(
                function, f"dynnet reads {', '.join(SUPPORTED)} (removerows on inputs only)."
            )
        saved = signal["processSettings"].cell(position)
        settings = Saved(f"{name}'s {saved.place}", saved.value)
        if "no_change" in settings and settings["no_change"].number():
            continue
        if name in ("mapminmax", "mapstd"):
            start, gain, end = _scaling(name, settings, len(kept))
            offset[kept] = (offset[kept] - start) * gain + end
            scale[kept] *= gain
        elif name == "fixunknowns":
            if settings["unknown"].vector().size:
                raise unsupported(function, "It is read only where it marks no row as unknown.")
        else:
            keep = _kept_rows(settings["keep_ind" if name == "removerows" else "keep"], len(kept))
            removed = np.delete(kept, keep)
            if is_output and removed.size:
                constants = settings["constants" if "constants" in settings else "value"]
                offset[removed] -= constants.vector(removed.size)
            kept = kept[keep]
    return Processing(Units(offset, scale), kept)


def read_size(part: Saved) -> int:
    size = part["size"].count()
    if not size:
        raise ModelError(
            f"{part.place}.size is 0: the network hasn't been configured. "
            "Call train or configure on it in MATLAB, then save it."
        )
    return size


def unsupported(function: Saved, remedy: str) -> ModelError:
    return ModelError(f"{function.place} is {function.text()!r}, which isn't supported. {remedy}")


def _scaling(name: str, settings: Saved, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(x - start) · gain + end."""
    origin, spread = ("min", "range") if name == "mapminmax" else ("mean", "std")
    end = settings[f"y{origin}"].number()
    if "gain" in settings:
        start, gain = settings["xoffset"].vector(size), settings["gain"].vector(size)
    else:
        # Before R2012b only the statistics were saved. A row with no spread passes unchanged.
        start, width = (settings[f"x{field}"].vector(size) for field in (origin, spread))
        varies = np.isfinite(width) & (width != 0)
        gain = np.divide(settings[f"y{spread}"].number(), width, np.ones(size), where=varies)
        start = np.where(varies, start, end)
    if not (np.isfinite([start, gain]).all() and gain.all()):
        raise settings.damaged("has a gain or an offset that can't be undone")
    return start, gain, np.full(size, end)


def _kept_rows(rows: Saved, size: int) -> list[int]:
    keep = [row - 1 for row in rows.integers()]
    if not all(0 <= row < size for row in keep):
        raise rows.damaged(f"names a row outside 1 to {size}")
    return keep
