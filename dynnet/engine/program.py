"""A plan's kernels, each compiled when first needed, and shared by all networks of its shape."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

from dynnet.engine import variants
from dynnet.engine.batch import Batch
from dynnet.engine.bptt import emit_bptt
from dynnet.engine.emitter.code import Code
from dynnet.engine.jobs import ALONE, Shape
from dynnet.engine.kernel import Kernel, Settings
from dynnet.engine.plan import Plan, Signals
from dynnet.engine.rtrl import emit_rtrl
from dynnet.engine.sensitivities import Sensitivities
from dynnet.engine.simulation import emit_simulation


class Variant(NamedTuple):
    """Which of the plans that follow from a network's own."""

    forced: bool = False
    scored: bool = False
    weighted: bool = False
    cross_entropy: tuple[str, ...] = ()
    frozen: bool = False
    by_inputs: bool = False

    @classmethod
    def scoring(cls, batch: Batch) -> Variant:
        forced, weighted = batch.measured is not None, batch.weights is not None
        return cls(forced, True, weighted, tuple(batch.cross_entropy))


_living: WeakValueDictionary[tuple[Plan, Settings], Program] = WeakValueDictionary()


@lru_cache(64)
def _in_role(signals: Signals, role: str) -> Signals:
    return tuple(variants.in_role(signal, role) for signal in signals)


class Program:
    def __init__(self, plan: Plan, settings: Settings) -> None:
        self.plan = plan
        self._settings = settings
        self._plans: dict[Variant, Plan] = {}
        self._kept: dict[Hashable, tuple[Signals, int]] = {}
        self._kernels: dict[Hashable, Kernel] = {}
        self._sensitivities: dict[Hashable, Sensitivities] = {}

    @classmethod
    def of(cls, plan: Plan) -> Program:
        """The program lives, with its machine code, as long as some network uses it."""
        settings = Settings.current()
        return _living.setdefault((plan, settings), cls(plan, settings))

    def variant(self, variant: Variant) -> Plan:
        if variant not in self._plans:
            plan = replace(self.plan, parameters=()) if variant.frozen else self.plan
            plan = variants.by_inputs(plan) if variant.by_inputs else plan
            plan = variants.forced(plan) if variant.forced else plan
            if variant.scored:
                plan = variants.scored(plan, variant.weighted, variant.cross_entropy)
            self._plans[variant] = variants.observed(plan)
        return self._plans[variant]

    def of_outputs(self, variant: Variant, role: str) -> Signals:
        """Each output's "loss", "residual" or "observed" copy."""
        return _in_role(self.variant(variant).outputs, role)

    def kept(
        self, variant: Variant, names: tuple[str, ...] | None, stored: bool
    ) -> tuple[Signals, int]:
        """The signals that `Engine.run` gives for these names, and their columns in all."""
        if not (found := self._kept.get(key := (variant, names, stored))):
            kept = self.plan.outputs if names is None else self.plan.signals_named(names)
            if not stored:
                present = self.variant(variant).depths
                pairs = zip(kept, _in_role(kept, "predicted"), strict=True)
                kept = tuple(predicted if predicted in present else own for own, predicted in pairs)
            found = self._kept[key] = kept, sum(signal.size for signal in kept)
        return found

    def simulation(self, variant: Variant, shape: Shape, kept: Signals) -> Kernel:
        if not (kernel := self._kernels.get(key := ("simulation", variant, shape, kept))):
            plan = self.variant(variant).needed_for(kept)
            kernel = self._kernels[key] = self._compile(shape, emit_simulation, plan, shape, kept)
        return kernel

    def bptt(self, variant: Variant, shape: Shape, state_of: Signals) -> Kernel:
        if (key := ("bptt", variant, shape, state_of)) not in self._kernels:
            losses = self.of_outputs(variant, "loss")
            plan = self.variant(variant).needed_for(losses)
            self._kernels[key] = self._compile(shape, emit_bptt, plan, shape, losses, state_of)
        return self._kernels[key]

    def rtrl(self, variant: Variant, state_of: Signals = ()) -> Sensitivities:
        """For the derivatives of the outputs or, if the variant is scored, of the residuals."""
        if (variant, state_of) not in self._sensitivities:
            results = self.of_outputs(variant, "residual" if variant.scored else "observed")
            kept = results + self.of_outputs(variant, "loss") if variant.scored else results
            plan = self.variant(variant).needed_for(kept)
            kernel = self._compile(ALONE, emit_rtrl, plan, results, kept, state_of)
            self._sensitivities[variant, state_of] = Sensitivities(
                kernel, plan, results, kept, state_of
            )
        return self._sensitivities[variant, state_of]

    def _compile(self, shape: Shape, emit: Callable[..., None], *arguments: object) -> Kernel:
        # Two threads may both compile a kernel. That is harmless, and a lock wouldn't survive fork.
        code = Code(self._settings.target.width)
        emit(code, *arguments)
        return Kernel(code, shape.lanes, self._settings)
