"""What each ONNX op becomes before any pass runs."""

from mobilediag.convert.translate import (
    convolution,
    einsum,
    elementwise,
    indexing,
    movement,
    normalisation,
    quantised,
    recurrent,
    sequences,
)
from mobilediag.convert.translate.call import Translation

TRANSLATIONS: dict[str, Translation] = {
    op_type: translation
    for module in (convolution, einsum, elementwise, indexing, movement, normalisation, quantised, recurrent, sequences)
    for op_type, translation in module.TRANSLATIONS.items()
}
