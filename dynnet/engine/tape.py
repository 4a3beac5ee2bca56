"""Tapes: where a kernel keeps the rows of its signals, their adjoints or their sensitivities."""

from collections.abc import Collection, Iterable

from dynnet.engine.emitter.blocks import Axis, Block, Integer
from dynnet.engine.emitter.code import CACHE_LINE, Code
from dynnet.engine.plan import Plan, Signal, end_to_end

WINDOW_SIZE = 2048  # doubles: half of a first-level cache
LONGEST_WINDOW = 256


class Tape:
    """For each signal a (time, unit, lane) array, with its delay line in the rows before 0.

    Lanes are jobs that run side by side, or the columns of a Jacobian. A signal that has no
    delay line and isn't `recorded` has a single row, which every step reuses.
    """

    def __init__(
        self,
        code: Code,
        plan: Plan,
        signals: Iterable[Signal],
        recorded: Collection[Signal],
        rows: Integer,
        lanes: int,
    ) -> None:
        self.code, self.lanes = code, lanes
        self.depths = {signal: plan.depths[signal] for signal in signals}
        self.delay_lines = {s: depth for s, depth in plan.delay_lines if s in self.depths}
        self.recorded = [s for s in self.depths if s in recorded or s in self.delay_lines]
        self.blocks: dict[Signal, Block] = {}
        unit_stride = code.padded(lanes)
        for signal, depth in self.depths.items():
            row = self._units(signal) * unit_stride
            if signal in recorded or depth:
                # Rows a power of two apart would all compete for the same few sets of the cache.
                row += CACHE_LINE * (row % (8 * CACHE_LINE) == 0)
                memory = code.allocate(rows * row + depth * row).shifted(depth * row)
            else:
                memory, row = code.allocate(row), 0
            self.blocks[signal] = memory.along(
                time=Axis(rows, row), unit=Axis(signal.size, unit_stride), lane=Axis(lanes, 1)
            )

    def at(self, signal: Signal, t: Integer) -> Block:
        return self.blocks[signal].at(time=t)

    def padded(self, signal: Signal, row: Block) -> Block:
        """A row of the signal with its padding, which a result may fill to save a narrow vector."""
        return row.part("unit", 0, self._units(signal))

    def _units(self, signal: Signal) -> int:
        return self.code.padded(signal.size) if self.lanes == 1 else signal.size

    def rows(self, signal: Signal, start: Integer, count: Integer) -> Block:
        return self.blocks[signal].part("time", start, count)

    def delayed(self, signal: Signal, t: Integer, delays: range) -> Block:
        """The rows t - d along the axis `delay`, oldest first."""
        stride = self.blocks[signal].stride("time") * delays.step
        return self.at(signal, t - delays[-1]).along(delay=Axis(len(delays), stride))

    def shift(self, source: Integer, target: Integer) -> None:
        """Move the delay lines that end before row `source`, to end before row `target`."""
        for signal, depth in self.delay_lines.items():
            size = depth * self.blocks[signal].stride("time")
            self.code.move(self.at(signal, target - depth), self.at(signal, source - depth), size)

    def against(
        self, state: Block, t: Integer, places: dict[Signal, slice] | None = None
    ) -> Iterable[tuple[Block, Block]]:
        """Each delay line that ends before row t, beside its place along a state's axis `column`.

        Without `places`, the state holds just this tape's delay lines.
        """
        sizes = {signal: depth * signal.size for signal, depth in self.delay_lines.items()}
        places = places or end_to_end(sizes)
        step = state.stride("column")
        for signal, depth in self.delay_lines.items():
            place = state.at(column=places[signal].start).along(
                time=Axis(depth, signal.size * step), unit=Axis(signal.size, step)
            )
            yield self.rows(signal, t - depth, depth), place


def window_rows(plan: Plan, recorded: Iterable[Signal], lanes: int, least: int = 4) -> int:
    """Rows for a tape that stays in the cache, yet spends little on shifting its delay lines."""
    row = max(1, sum(signal.size for signal in {*recorded, *plan.state_slices}))
    return max(
        min(WINDOW_SIZE // (row * max(lanes, 1)), LONGEST_WINDOW), plan.state_size // row, least
    )
