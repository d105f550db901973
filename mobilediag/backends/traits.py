"""What one backend does in one release, read from its table under `rules/releases/`."""

from collections.abc import Hashable
from functools import cache
from typing import Literal, NamedTuple

from mobilediag.target import Target, releases


class BackendTraits(NamedTuple):
    """The keys of a backend's table. docs/architecture.md explains each value."""

    is_gpu: bool = True
    kernels: frozenset[str] = frozenset()
    refused_kinds: frozenset[str] = frozenset()
    refusals: frozenset[str] = frozenset()  # names from `refusals.CONDITIONS`
    loops: frozenset[str] = frozenset()
    merging: Literal["none", "by-source", "all-or-nothing", "runs"] = "none"
    packing: Literal["none", "batch-first", "channels-first"] = "none"
    staging: Literal["none", "output", "packed-tensors", "everything"] = "none"
    region_buffers: bool = False
    clears_ragged: Literal["never", "unless-packed", "always"] = "never"
    images: Literal["none", "packed-tensors", "every-tensor"] = "none"
    largest_k: int | None = None
    extra_launches: frozenset[str] = frozenset()
    # These two hold under the memory mode Low alone.
    keeps_quantised: Literal["none", "pointwise", "dense"] = "none"
    refuses_half_weights: bool = False
    allocator: str = "cpu"  # a name from `memory._DEVICES`
    winograd_hint: bool = False

    @property
    def of_rasters(self) -> Hashable:
        """All that a Raster's cost depends on. It changes far less often than the rest."""
        return self.is_gpu, self.merging, self.packing, self.staging, self.region_buffers, self.clears_ragged


@cache
def backend_traits(target: Target) -> BackendTraits:
    """Equal for releases that cost alike."""
    backend, release = target.backend, target.mnn
    values = releases.behaviours(backend, release)
    values |= {key: releases.members_at(release, backend, key) for key in values if isinstance(values[key], list)}
    if target.memory != "low":
        values |= {"keeps_quantised": "none", "refuses_half_weights": False}
    return BackendTraits(**values)
