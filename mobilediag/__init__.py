"""Predict how MNN lowers a model, name the node to blame, and rewrite it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mobilediag.errors import MobilediagError

if TYPE_CHECKING:
    from mobilediag.operations.chain import chain
    from mobilediag.operations.diff import diff
    from mobilediag.operations.fix import fix
    from mobilediag.operations.profile import profile
    from mobilediag.operations.scan import scan
    from mobilediag.operations.scan.many import scan_many
    from mobilediag.operations.verify import verify
    from mobilediag.operations.verify.many import verify_many

__all__ = ["MobilediagError", "chain", "diff", "fix", "profile", "scan", "scan_many", "verify", "verify_many"]


def __getattr__(name: str) -> Any:
    # Each operation is imported on first use, so that `--help` and a scan don't pay for the others.
    if name in __all__:
        return getattr(import_module(f"{__name__}.operations.{name.replace('_', '.')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
