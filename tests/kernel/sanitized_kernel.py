"""A pytest plugin for `make sanitize`: puts the sanitized build in the installed kernel's place."""

import ctypes
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import cpp_ext

(LIBRARY,) = Path(__file__).parents[2].glob("build/sanitized/site/cpp_ext/_kernel.*.so")

assert "cpp_ext._kernel" not in sys.modules, "the installed kernel was imported first"
assert all(hasattr(ctypes.CDLL(LIBRARY), name) for name in ("__asan_init", "__ubsan_handle_add_overflow"))
_spec = spec_from_file_location("cpp_ext._kernel", LIBRARY)
cpp_ext._kernel = sys.modules[_spec.name] = module_from_spec(_spec)
_spec.loader.exec_module(cpp_ext._kernel)


def pytest_report_header():
    from cpp_ext import _kernel

    return f"kernel: {_kernel.__file__}"
