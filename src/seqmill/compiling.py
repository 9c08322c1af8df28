"""Compiles Python loops with Numba, and keeps the machine code for later processes.

Numba's own cache needs Numba to be imported and warmed up, which takes each worker half a second
and 130 MB. The code that is kept here calls only the C library, so LLVM alone can load it.
"""

import contextlib
import ctypes
import functools
import importlib.util
import inspect
import os
import stat
import threading
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Generic, ParamSpec, TypeAlias

import numpy as np

from seqmill import storage
from seqmill.hashing import digest, digest_of

Bytes: TypeAlias = Annotated[np.ndarray, np.uint8]
Int32s: TypeAlias = Annotated[np.ndarray, np.int32]
Int64s: TypeAlias = Annotated[np.ndarray, np.int64]
UInt32s: TypeAlias = Annotated[np.ndarray, np.uint32]
UInt64s: TypeAlias = Annotated[np.ndarray, np.uint64]
Float32s: TypeAlias = Annotated[np.ndarray, np.float32]

# Widens an array's element. Python would go on in the narrow type, where compiled code does not.
int64: Callable[[Any], int] = typing.cast(Any, np.int64)

P = ParamSpec("P")

_ENTRY = "seqmill_kernel"
_NUMBERS = {int: np.int64, bool: np.int64, float: np.float64}
_DIGEST_BYTES = 64
_PYTHON_RUNTIME = ("numba_", "NRT_", "Py", "_Py")  # how the names of its functions start

_llvm_lock = threading.Lock()
_expected_bytes = 0


class Kernel(Generic[P]):
    """A function that runs as machine code, together with the plain functions that it calls.

    Its parameters are annotated as numbers, as the arrays above, or as named tuples of those, and
    it returns an int. It sees each array as a bare pointer, which has no length, slices or bounds
    check. It may neither allocate nor raise.
    """

    def __init__(self, function: Callable[P, int]) -> None:
        self._function = function
        self._hints = [*typing.get_type_hints(function, include_extras=True).values()][:-1]
        self._types = [leaf for hint in self._hints for leaf in _leaf_types(hint)]
        self._native: Any = None

    def __call__(self, *args: P.args, **_: P.kwargs) -> int:
        if self._native is None:
            with _llvm_lock:
                self._native = self._native or self._load()
        return self._native(*_leaves(args))

    def interpreted(self, *args: P.args, **kwargs: P.kwargs) -> int:
        """Runs the same source in Python: far slower, but at once and with bounds checked."""
        with np.errstate(over="ignore"):
            return int(self._function(*args, **kwargs))

    @property
    def is_compiled(self) -> bool:
        return self._native is not None or self._kept_code is not None

    @functools.cached_property
    def _name(self) -> str:
        """Of the kept file. It changes with the user, and with all that the code depends on."""
        import llvmlite.binding as llvm

        functions, constants = _reached_from(self._function)
        files = sorted({__file__, *map(inspect.getfile, functions)})
        sources = [digest(Path(file).read_bytes()) for file in files]
        # An upgrade may have replaced the files since this process imported them.
        codes = (each.__code__ for each in functions)
        sources += [repr((code.co_code, code.co_consts, code.co_names)) for code in codes]
        machine = [llvm.get_process_triple(), *_processor(), llvm.llvm_version_info]
        types = list(map(repr, self._hints + self._types))
        key = digest_of([sources, constants, types, machine, os.geteuid()])
        return f"{self._function.__name__}-{key[:32]}.o"

    @functools.cached_property
    def _kept_code(self) -> bytes | None:
        return _read_kept(self._name)

    def _load(self) -> Any:
        import llvmlite.binding as llvm

        if (code := self._kept_code) is None:
            code = _compile(self._function, self._hints, self._types)
            with contextlib.suppress(OSError):  # with nowhere to write, each process compiles
                _keep(self._name, code)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        parameters = [
            np.ctypeslib.ndpointer(dtype, flags="C")
            if is_array
            else np.ctypeslib.as_ctypes_type(dtype)
            for dtype, is_array in self._types
        ]
        address = self._engine.get_function_address(_ENTRY)
        return ctypes.CFUNCTYPE(ctypes.c_int64, *parameters)(address)


kernel = Kernel


def expect(input_bytes: int) -> None:
    """Tells this process how large its job is, so that it need not find out by working slowly."""
    global _expected_bytes
    _expected_bytes = input_bytes


class BreakEven:
    """Says when there is enough input to pay for loading some kernels, or for compiling them."""

    def __init__(self, kernels: Sequence[Kernel], *, to_load: int, to_compile: int) -> None:
        self._kernels, self._to_load, self._to_compile = kernels, to_load, to_compile
        self._seen = 0

    def is_reached(self, more_bytes: int) -> bool:
        self._seen += more_bytes
        size = max(self._seen, _expected_bytes)
        if size < self._to_load or not _is_enabled():
            return False
        return size >= self._to_compile or all(each.is_compiled for each in self._kernels)


def _is_enabled() -> bool:
    # The reader's own distribution comes without Numba.
    return os.environ.get("NUMBA_DISABLE_JIT", "0") == "0" and _has_numba()


@functools.cache
def _has_numba() -> bool:
    return importlib.util.find_spec("numba") is not None


def _kept_path(name: str) -> str:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.abspath(
        os.path.join(os.environ.get("NUMBA_CACHE_DIR") or caches, "seqmill", name)
    )


def _checksum(name: str, code: bytes) -> bytes:
    """Covers the name, so that one kernel's file cannot pass for another's."""
    return digest(name.encode() + code).encode()


def _keep(name: str, code: bytes) -> None:
    with storage.create(_kept_path(name)) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(_checksum(name, code) + code)


def _read_kept(name: str) -> bytes | None:
    """None unless the code is whole, and nobody but this user can have written it."""
    with contextlib.suppress(OSError), open(_kept_path(name), "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            checksum, code = file.read(_DIGEST_BYTES), file.read()
            return code if checksum == _checksum(name, code) else None
    return None


def _fields(hint: Any) -> list[Any] | None:
    """The annotations of a named tuple's fields. None for an array or a number."""
    if not hasattr(hint, "_fields"):
        return None
    return [*typing.get_type_hints(hint, include_extras=True).values()]


def _leaf_types(hint: Any) -> list[tuple[Any, bool]]:
    """The dtype of each array and number in a parameter, and whether it is an array."""
    if fields := _fields(hint):
        return [leaf for field in fields for leaf in _leaf_types(field)]
    return [(_NUMBERS[hint], False) if hint in _NUMBERS else (hint.__metadata__[0], True)]


def _leaves(values: tuple) -> Iterator[Any]:
    for value in values:
        yield from _leaves(value) if isinstance(value, tuple) else (value,)


def _reached_from(root: Callable) -> tuple[list[Callable], dict[str, str]]:
    """The function, those that it calls however indirectly, and the constants that they use."""
    functions, constants = [root], {}
    for function in functions:
        for name in function.__code__.co_names:
            value = function.__globals__.get(name)
            if inspect.isfunction(value) and value not in functions:
                functions.append(value)
            elif isinstance(value, int | float | tuple | np.generic):
                constants[f"{function.__module__}.{name}"] = repr(value)
    return functions, constants


def _processor() -> tuple[str, str]:
    import llvmlite.binding as llvm

    try:
        return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell the features on some systems
        return "", ""


def _target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, jit=True)


@functools.cache
def _make_callable_from_kernels(function: Callable) -> None:
    from numba.extending import register_jitable

    register_jitable(error_model="numpy", forceinline=True, no_cfunc_wrapper=True)(function)


def _compile(function: Callable, hints: list[Any], types: list[tuple[Any, bool]]) -> bytes:
    """An object file whose one public function takes the kernel's arrays and numbers in a row."""
    import llvmlite.binding as llvm
    import numba

    for each in _reached_from(function)[0]:
        _make_callable_from_kernels(each)
    signature = [
        numba.types.CPointer(numba.from_dtype(dtype)) if is_array else numba.from_dtype(dtype)
        for dtype, is_array in types
    ]
    entry = _with_flat_parameters(function, hints)
    compiled = numba.cfunc(numba.int64(*signature), error_model="numpy")(entry)

    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = _ENTRY
    # Once the rest is private, LLVM sees that nothing raises, and drops the calls into Python.
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name != _ENTRY:
            value.linkage = "internal"
    machine = _target_machine()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    outside = [each.name for each in module.functions if each.is_declaration]
    if needed := [name for name in outside if name.startswith(_PYTHON_RUNTIME)]:
        raise TypeError(f"the kernel {function.__name__} allocates or raises: it calls {needed}")
    return machine.emit_object(module)


def _with_flat_parameters(function: Callable, hints: list[Any]) -> Callable:
    """Numba gives a C interface only to a function of pointers and numbers, each with a name."""
    names: list[str] = []
    scope: dict[str, Any] = {"function": function}

    def rebuilt(hint: Any) -> str:
        if fields := _fields(hint):
            scope[name := f"Tuple{len(scope)}"] = hint
            return f"{name}({', '.join(map(rebuilt, fields))})"
        names.append(f"leaf{len(names)}")
        return names[-1]

    arguments = ", ".join(map(rebuilt, hints))
    return eval(f"lambda {', '.join(names)}: function({arguments})", scope)
