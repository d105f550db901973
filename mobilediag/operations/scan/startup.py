"""A session's start-up as the plain data that reports show."""

from mobilediag.analysis import Analysis
from mobilediag.backends.startup import facts_of
from mobilediag.backends.startup.app_code import app_code
from mobilediag.results import Startup


def startup_summary(analysis: Analysis) -> Startup:
    target, total = analysis.target, analysis.preparation.total
    return Startup(
        total.programs, total.tuned_kernels, total.trials, analysis.preparation.tuning_programs,
        analysis.memory.repacked, facts_of(target.backend, target.mnn).evidence, app_code(target),
    )  # fmt: skip
