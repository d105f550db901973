"""Importing one module of ONNX without the rest of the package, where no one else's code can notice.

`import onnx` takes longer than a whole scan, nearly all of it in ml_dtypes, which a scan doesn't need. But a module
that is loaded before its package never becomes the package's attribute, so a caller's process gets the plain import.
"""

import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

_partial = False


def allow_partial_onnx() -> None:
    """For the entry points of our own processes: the command line, its workers and the engine's child."""
    global _partial
    _partial = True


def import_from_onnx(name: str) -> ModuleType:
    if not _partial or name in sys.modules or "onnx" in sys.modules:
        return import_module(name)
    package = find_spec("onnx")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"No module named {name!r}")
    # Under its true name, so that a later `import onnx` uses this very module.
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
