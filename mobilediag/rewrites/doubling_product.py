"""A CumProd as products of shifted copies, each twice as far as the last."""

from mobilediag.rewrites.engine.draft import Rewrite
from mobilediag.rewrites.parts.scans import write_doubled

_SUMMARY = "Multiply shifted copies, each twice as far as the last."
REWRITE = Rewrite("doubling-product", _SUMMARY, {"CumProd"}, write_doubled)
