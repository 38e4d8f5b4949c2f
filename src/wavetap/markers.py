"""Annotating a Python program. Without a recording, these do next to nothing."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class range:
    """A named span of the program: `with wavetap.range("step"):` or `@wavetap.range("step")`."""

    # In a recording, a subclass from native/markers/python.cpp takes this class's name. It reads
    # this slot, and enters and exits in C.
    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __enter__(self) -> range:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __call__(self, function: Function) -> Function:
        return function if _collector is None else cast(Function, _decorate(self._name, function))

    def __getnewargs__(self) -> tuple[()]:
        return ()  # Lets `copy` and `pickle` pass over the subclass's open ranges.


def _load_collector() -> tuple[Any, type[range]]:
    """The collector, or None, and the class of ranges to go with it."""
    if not (path := os.environ.get("WAVETAP_COLLECTOR")):
        return None, range
    import ctypes

    try:
        collector = ctypes.PyDLL(path)
    except OSError:
        return None, range  # The variable outlived the library, as on another host.
    collector.wavetap_mark.argtypes = [ctypes.py_object]
    collector.wavetap_recording_range.restype = ctypes.c_void_p
    address = collector.wavetap_recording_range(ctypes.py_object(range), range.__basicsize__)
    if not address:
        return None, range  # The collector has said why.
    recording = ctypes.cast(address, ctypes.py_object).value
    recording.__doc__ = range.__doc__
    return collector, recording


_collector, range = _load_collector()  # type: ignore[misc]  # noqa: F811


def _decorate(name: str, target: Any) -> Any:
    """The result must work wherever `target` does, or recording would change the program."""
    if isinstance(target, staticmethod | classmethod):
        return type(target)(_decorate(name, target.__func__))
    if isinstance(target, types.FunctionType):
        return functools.wraps(target)(_within_range(name, target))
    return (
        target if isinstance(target, type) or not callable(target) else _RangedObject(name, target)
    )


class _RangedObject:
    """A callable object, such as a cached function, that keeps its attributes."""

    def __init__(self, name: str, target: Any) -> None:
        functools.update_wrapper(self, target, updated=())
        self._range_name, self.__wrapped__ = name, target

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with range(self._range_name):
            return self.__wrapped__(*args, **kwargs)

    def __getattr__(self, attribute: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), attribute)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bind = getattr(type(self.__wrapped__), "__get__", None)
        return (
            _RangedObject(self._range_name, bind(self.__wrapped__, instance, owner))
            if bind
            else self
        )

    def __reduce__(self) -> Any:
        return getattr(self, "__qualname__", None) or (
            _RangedObject,
            (self._range_name, self.__wrapped__),
        )


def _within_range(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """A wrapper of the same kind as `function`, whose range covers all of its work."""
    import inspect

    def plain(*args: Any, **kwargs: Any) -> Any:
        with range(name):
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with range(name):
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with range(name):
            return (yield from function(*args, **kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        with range(name):
            inner = function(*args, **kwargs)
            step = inner.asend(None)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    step = inner.asend((yield item))
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:
                    step = inner.athrow(error)

    if inspect.iscoroutinefunction(function):
        return coroutine
    if inspect.isasyncgenfunction(function):
        return async_generator
    return generator if inspect.isgeneratorfunction(function) else plain


def mark(name: str) -> None:
    """Record a named moment."""
    if _collector is not None:
        _collector.wavetap_mark(name)


def pause() -> None:
    """Stop recording this process until `resume()`."""
    if _collector is not None:
        _collector.wavetap_set_recording(0)


def resume() -> None:
    """Record again after `pause()`."""
    if _collector is not None:
        _collector.wavetap_set_recording(1)
