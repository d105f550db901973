"""The arithmetic of a command as its op defines it, whatever shortcut a backend takes. A multiply-add counts as two."""

from math import isqrt, prod

from mobilediag.backends.packing import extent
from mobilediag.ir.plan import Command, Kernel, Loop
from mobilediag.ir.window import Convolution

_FORWARD = frozenset({"Convolution", "ConvolutionDepthwise", "ConvInt8", "DepthwiseConvInt8"})
_TRANSPOSED = frozenset({"Deconvolution", "DeconvolutionDepthwise"})
_DEPTHWISE = frozenset({"ConvolutionDepthwise", "DepthwiseConvInt8", "DeconvolutionDepthwise"})
_PER_INPUT_VALUE = {"Reduction": 1, "ArgMax": 1, "ArgMin": 1, "TopKV2": 1, "Softmax": 5, "LayerNorm": 8}
_PER_OUTPUT_VALUE = {"Cast": 0, "Select": 0, "Scale": 2, "Interp": 6, "GridSample": 8}  # any other op counts 1


def command_flops(command: Command) -> int:
    if isinstance(command, Kernel):
        return _kernel_flops(command) if command.inputs and command.outputs else 0
    if not isinstance(command, Loop):
        return 0
    if command.kind == "matmul":
        return 2 * command.iterations * prod(command.size)
    if command.kind == "recurrent":  # the serial Loop stands for all steps: each gate meets the whole hidden state
        return 0 if command.parallel else 2 * command.inputs[0].size * prod((command.inputs[1].shape or ())[-1:])
    return command.outputs[0].size if command.operation else 0


def _kernel_flops(kernel: Kernel) -> int:
    source, result = kernel.inputs[0], kernel.outputs[0]
    if kernel.type in _FORWARD or kernel.type in _TRANSPOSED:
        weights = kernel.inputs[1].shape or () if len(kernel.inputs) > 1 else ()
        convolution = Convolution.of(kernel.params.get("common", {}), weights[2:] if len(weights) == 4 else ())
        # Each value of one side meets a whole kernel on the channels of the other.
        values, other = (result, source) if kernel.type in _FORWARD else (source, result)
        channels = 1 if kernel.type in _DEPTHWISE else extent(other).channel // max(convolution.groups, 1)
        return 2 * values.size * channels * prod(convolution.kernel)
    if kernel.type == "MatMul" and len(kernel.inputs) > 1:
        return 2 * result.size * isqrt(source.size * kernel.inputs[1].size // max(result.size, 1))
    if kernel.type == "Attention" and len(kernel.inputs) > 1:  # two products of each query with each key
        return 4 * source.size * prod((kernel.inputs[1].shape or ())[1:2])
    if kernel.type == "Pooling":
        window = kernel.params.get("kernelX", 1) * kernel.params.get("kernelY", 1)
        return int(source.size if kernel.params.get("isGlobal") else result.size * window)
    if kernel.type in _PER_INPUT_VALUE:
        return _PER_INPUT_VALUE[kernel.type] * source.size
    return _PER_OUTPUT_VALUE.get(kernel.type, 1) * result.size
