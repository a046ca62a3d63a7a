"""Switching off MuJoCo's built-in profiler, which takes about a sixth of a small model's step."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mujoco import _functions

# The C library profiles while this documented global is set. The Python bindings set it, and put
# their own clock back if they are asked to clear it.
# Outside Windows, a symbol is also found through an extension module that links to its library.
_LIBRARY = ctypes.CDLL("mujoco.dll" if sys.platform == "win32" else _functions.__file__)
try:
    _CLOCK = ctypes.c_void_p.in_dll(_LIBRARY, "mjcb_time")
except ValueError:  # a build that does not export it is only slower
    _CLOCK = ctypes.c_void_p()


@contextmanager
def without_profiler() -> Iterator[None]:
    clock, _CLOCK.value = _CLOCK.value, None
    try:
        yield
    finally:
        _CLOCK.value = _CLOCK.value or clock  # another thread may have restored it already
