"""Errors and warnings. Each message gives the place, the cause and the remedy."""

import difflib
import functools
import importlib
import inspect
import os
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class DynnetError(Exception):
    """The base of every error that dynnet raises for a user's mistake."""


class ModelError(DynnetError, ValueError):
    """A model, or a request made of one, is not valid."""


class DataError(DynnetError, ValueError):
    """Data can't be read, or doesn't fit the network."""


class DivergenceError(DynnetError, ArithmeticError):
    """A run left the range of floating-point numbers."""


class KeywordError(ModelError, TypeError):
    """A call has a keyword that its function doesn't take."""


class MissingExtraError(DynnetError, ImportError):
    """A feature needs a package that isn't installed."""


class ModelWarning(UserWarning):
    """A model is valid, but probably not what was meant."""


def suggestion(name: object, valid: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest valid one, or else the choices."""
    by_folded_case = {choice.casefold(): choice for choice in valid}
    if nearest := difflib.get_close_matches(str(name).casefold(), by_folded_case, n=1):
        return f"Did you mean {by_folded_case[nearest[0]]!r}?"
    choices = [repr(choice) for choice in by_folded_case.values()]
    if not choices:
        return "There are none to choose from."
    return f"Choose from {', '.join(choices[:30])}{', ...' if len(choices) > 30 else '.'}"


def checked_keywords(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a misspelt keyword an error that names the nearest valid one."""
    valid = dict.fromkeys(name for name in inspect.signature(function).parameters if name != "self")

    @functools.wraps(function)
    def checked(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        for name in keywords:
            if name not in valid:
                place = function.__qualname__
                raise KeywordError(f"{place}() has no keyword {name!r}. {suggestion(name, valid)}")
        return function(*args, **keywords)

    return checked


def check_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse work that needs more bytes than the machine has, before any is done."""
    has = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 1e12
    if needed > has:
        raise ModelError(
            f"{what} needs about {needed / 1e9:,.0f} GB of memory, and this machine has "
            f"{has / 1e9:,.0f} GB. {remedy}"
        )


def needs(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"This needs {module.partition('.')[0]}, which isn't installed. "
            f'In a clone of dynnet, run: pip install ".[{extra}]"'
        ) from error
