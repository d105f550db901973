"""How a .mnn file stores its weights, as far as that matters before running it."""

import mmap
import os
from dataclasses import dataclass

from mobilediag.errors import MobilediagError
from mobilediag.formats.mnn.wire import CorruptError, Decoder
from mobilediag.formats.opening import open_model


@dataclass
class Storage:
    external_bytes: int = 0  # how long its .weight file must be
    rounded: bool = False  # by --fp16 or weight quantisation


def weight_storage(path: str) -> Storage:
    storage = Storage()
    with open_model(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            decoder = Decoder(data)
            net = decoder.root("Net")
            for ops in (net.get("oplists"), *(graph.get("nodes") for graph in decoder.tables(net.get("subgraphs")))):
                for op in decoder.tables(ops):
                    parameters = op.get("main") or {}
                    storage.rounded |= "quanParameter" in parameters or parameters.get("dataType") == "DT_HALF"
                    if "externalPath" not in op:  # an offset, and then the length of each array
                        storage.external_bytes = max(storage.external_bytes, sum(parameters.get("external", ())))
        except (CorruptError, LookupError) as error:
            raise MobilediagError(f"not an MNN model, or a damaged or truncated one: {error}", path) from None
    return storage


def require_weights(path: str) -> None:
    """MNN runs a model without its .weight file, on whatever its memory holds."""
    needed, file = weight_storage(path).external_bytes, f"{path}.weight"
    if not needed:
        return
    if not os.path.isfile(file):
        raise MobilediagError(f"its weights are missing: {os.path.basename(file)} must lie beside it", path)
    with open_model(file):
        if (size := os.path.getsize(file)) < needed:
            raise MobilediagError(f"it is cut short: {size:,} bytes, where the model reads {needed:,}", file)
