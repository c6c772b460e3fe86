"""Machine code in this process: the support code, compiled once, and programs linked to it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from bufferkit.runtime.printing import printer
from bufferkit_passes.bindings import NEWER_UPSTREAM, ir, new_context, submodule
from bufferkit_passes.errors import Error, SourceLocation
from bufferkit_passes.locations import error_at
from bufferkit_passes.lowering.abi import ENTRY, LOOKUP_PREFIX, RUNTIME_PREFIX, WORD, Block
from bufferkit_passes.lowering.editor import symbol_name
from bufferkit_passes.lowering.state import is_defined
from bufferkit_passes.lowering.support import BUILTINS, support_module
from bufferkit_passes.upstream import errors_raised

_STACK_MARGIN = 256 * 1024
_LARGE_STACK_BYTES = 512 << 20
_stack_size_lock = threading.Lock()
_process = ctypes.CDLL(None)
_this_thread = threading.local()

free = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("free", _process))


def word_at(address: int) -> int:
    return ctypes.c_int64.from_address(address).value


def raw_block(buffer: int) -> int:
    """What to give `free` for a heap buffer that has outlived its call."""
    return word_at(buffer + Block.RAW * WORD)


def stack_limit() -> int:
    """An address a little above the end of this thread's stack, or 0 where libc cannot tell."""
    if not hasattr(_this_thread, "limit"):
        end, size = ctypes.c_size_t(), ctypes.c_size_t()
        attributes = ctypes.create_string_buffer(256)
        thread = ctypes.c_size_t(threading.get_ident())
        if hasattr(_process, "pthread_getattr_np") and not _process.pthread_getattr_np(
            thread, attributes
        ):
            _process.pthread_attr_getstack(attributes, ctypes.byref(end), ctypes.byref(size))
            _process.pthread_attr_destroy(attributes)
        _this_thread.limit = end.value + min(_STACK_MARGIN, size.value // 4)
    return _this_thread.limit


def on_large_stack(job: Callable[[], Any]) -> Any:
    """Run `job` on a thread of its own and wait for it. LLVM recurses along long functions."""
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)

    with _stack_size_lock:
        usual = threading.stack_size(_LARGE_STACK_BYTES)
        threading.Thread(target=work, daemon=True).start()
        threading.stack_size(usual)
    return future.result()


def new_engine(module: ir.Module, level: int, **options: Any) -> Any:
    options.setdefault("enable_object_dump", False)
    if not NEWER_UPSTREAM:
        options.pop("enable_pic", None)
    with errors_raised(module.context):
        try:
            return submodule("execution_engine").ExecutionEngine(module, level, **options)
        except RuntimeError as error:
            failure = str(error)
    raise error_at(module.operation, f"LLVM cannot compile this program: {failure}")


@functools.cache
def _support(*parts: str) -> Any:
    with contextlib.suppress(OSError):  # It converts half floats on CPUs that cannot.
        ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    engine = new_engine(support_module(new_context(), *parts, prefix=LOOKUP_PREFIX), 2)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))  # Threads may run on past finalization.
    return engine


def support_address(name: str, *, check: bool) -> int:
    return _support("heap", "builtins", *["checks"] * check).raw_lookup(name)


def guard(*, check: bool) -> Any:
    """Runs an entry on a frame with the GIL released, and returns the fault."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_size_t, ctypes.c_char_p)
    return prototype(support_address(f"{RUNTIME_PREFIX}guard", check=check))


def open_libraries(paths: Iterable[str | os.PathLike[str]]) -> list[ctypes.CDLL]:
    libraries = []
    for path in [paths] if isinstance(paths, (str, os.PathLike)) else paths:
        try:
            libraries.append(ctypes.CDLL(os.fspath(path)))
        except OSError as error:
            raise Error(f"cannot load the library: {error}", SourceLocation(str(path))) from None
    return libraries


def _external_address(op: ir.Operation, libraries: Sequence[ctypes.CDLL], check: bool) -> int:
    name = symbol_name(op)
    if name.startswith(RUNTIME_PREFIX) or name in BUILTINS:
        return support_address(name, check=check)
    for library in libraries:
        with contextlib.suppress(ValueError):
            return ctypes.addressof(ctypes.c_char.in_dll(library, name))
    if op.name == "llvm.func":  # A global without data must not become whatever libc so names.
        if address := printer(name):
            return address
        with contextlib.suppress(ValueError):
            return ctypes.addressof(ctypes.c_char.in_dll(_process, name))
    raise error_at(op, f"@{name} has no definition; give its library with libraries= or --library")


def is_external(op: ir.Operation) -> bool:
    if op.name == "llvm.mlir.global":
        return "value" not in op.attributes and not is_defined(op)
    return op.name == "llvm.func" and not is_defined(op)


def link(
    module: ir.Module,
    addresses: Mapping[str, int],
    libraries: Sequence[ctypes.CDLL],
    *,
    optimize: bool,
    check: bool,
) -> tuple[Any, int]:
    """Compile a module in the LLVM dialect. Returns the engine and the address of the entry."""
    bound = {name: support_address(name, check=check) for name in BUILTINS}
    for op in (each.operation for each in module.body.operations):
        if is_external(op):
            symbol = symbol_name(op)
            bound[symbol] = addresses.get(symbol) or _external_address(op, libraries, check)
    engine = new_engine(module, 2 if optimize else 0)
    for symbol, address in bound.items():
        engine.raw_register_runtime(symbol, ctypes.c_void_p(address))
    if not (entry := on_large_stack(lambda: engine.raw_lookup(ENTRY.removeprefix(LOOKUP_PREFIX)))):
        raise error_at(module.operation, "cannot link this program: it needs a missing symbol")
    return engine, entry
