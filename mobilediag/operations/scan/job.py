"""One model on one target, as part of a run over many: it gives a result whatever is wrong with the file."""

import gc
from functools import partial
from typing import NamedTuple

from mobilediag.base.progress import Progress, silent
from mobilediag.errors import MobilediagError, faults_reported
from mobilediag.operations.loading import Observed
from mobilediag.operations.options import ModelOptions, SizeName
from mobilediag.operations.scan import Extras, scan_target
from mobilediag.results import ModelResult
from mobilediag.target import Target


class JobResult(NamedTuple):
    result: ModelResult
    lacking: frozenset[SizeName] = frozenset()  # the shared names that the model doesn't have


class Job(NamedTuple):
    model: ModelOptions
    target: Target
    extras: Extras

    def failure(self, cause: str) -> JobResult:
        notices = list(self.model.targets[self.target])
        return JobResult(ModelResult(self.model.path, "error", self.target, error=cause, notices=notices))

    def run_and_free(self) -> JobResult:
        """For one job of several. Its analysis is full of cycles, and the command line collects at no other time."""
        result = self.run()
        gc.collect(0)
        return result

    def run(self, progress: Progress = silent) -> JobResult:
        model = self.model
        if model.problem:
            return self.failure(model.problem)
        try:
            with faults_reported(model.path):
                extras = self.extras._replace(inputs=self.extras.inputs or model.inputs)
                given: Observed = {}
                if extras.inputs is not None:
                    from mobilediag.runtime.inputs import load_inputs

                    given = load_inputs(extras.inputs)
                return JobResult(*model.at_inputs(given, partial(scan_target, model, self.target, extras, progress)))
        except MobilediagError as error:
            return self.failure(error.cause if error.path == model.path else str(error))
