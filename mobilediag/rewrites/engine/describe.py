"""A draft as text for a person: ONNX ops, and the PyTorch that exports to them."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import chain, count
from keyword import iskeyword
from typing import Any

import numpy as np

from mobilediag.base.phrases import printable, shape_text
from mobilediag.formats.onnx.core import DTYPES
from mobilediag.ir.source import Value
from mobilediag.results import Suggestion
from mobilediag.rewrites.engine.dims import Dims, Size, current
from mobilediag.rewrites.engine.draft import Draft, DraftOp, Ref
from mobilediag.rewrites.engine.opsets import Operand, in_opset

_MOST_OPS = 20
_MOST_NUMBERS = 12
_LINE = 80
_PLAIN_NAME = re.compile(r"(?![ty]\d*$|s\d+$|torch$|F$)[A-Za-z]\w{0,15}", re.ASCII)  # stands in code as it is
_FAR = 2**31 - 2  # exporters write "to the end" as a bound at least this large

_OPERATORS = {
    "Add": "+", "Sum": "+", "Sub": "-", "Mul": "*", "Div": "/", "Pow": "**", "MatMul": "@", "Equal": "==", "Less": "<",
    "Greater": ">", "LessOrEqual": "<=", "GreaterOrEqual": ">=", "And": "&", "Or": "|", "Xor": "^",
}  # fmt: skip
_FUNCTIONS = {
    "Max": "torch.maximum", "Min": "torch.minimum", "Where": "torch.where", "Abs": "torch.abs",
    "Sign": "torch.sign", "Sqrt": "torch.sqrt", "Log": "torch.log", "Exp": "torch.exp", "Relu": "torch.relu",
    "Not": "torch.logical_not", "Softplus": "F.softplus", "Erf": "torch.erf",
    "Neg": "torch.neg", "Tanh": "torch.tanh", "Sigmoid": "torch.sigmoid",
}  # fmt: skip
_ON_SIZES = {"Add": "+", "Sub": "-", "Mul": "*", "Div": "//"}
_REDUCTIONS = {"ReduceSum": "sum", "ReduceMean": "mean", "ReduceMax": "amax", "ReduceMin": "amin"}
_PAD_MODES = {"edge": "replicate", "wrap": "circular"}


def suggestion(draft: Draft) -> Suggestion:
    text = _Text(draft)
    return Suggestion(draft.summary, text.onnx(), text.pytorch())


def form(draft: Draft) -> Hashable:
    """Equal for two drafts whose text differs in nothing but the names of the model's tensors."""
    numbers: dict[Value | DraftOp, int] = {}

    def operand(ref: Ref | None) -> Hashable:
        if isinstance(ref, np.ndarray):
            return ref.shape, ref.tobytes()
        return ref and (numbers.setdefault(ref, len(numbers)), ref.shape)

    ops = [(op.op_type, operand(op), *map(operand, op.inputs), *op.lists.items(), repr(op.attrs)) for op in draft.ops]
    return draft.summary, *ops


def _short(numbers: Sequence[Any]) -> str:
    return shape_text(numbers if len(numbers) <= _MOST_NUMBERS else [*numbers[:3], "...", numbers[-1]])


class _Text:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.ops = draft.ops[:_MOST_OPS]
        self.rest = [f"# and {len(draft.ops) - _MOST_OPS:,} more steps"] if len(draft.ops) > _MOST_OPS else []
        self.sources = list(dict.fromkeys(r for op in self.ops for r in op.inputs if isinstance(r, Value)))
        own = {
            value: value.name
            for value in self.sources
            if _PLAIN_NAME.fullmatch(value.name) and not iskeyword(value.name)
        }
        letters = chain("x" if len(self.sources) == 1 else "abcdefgh", map("x{}".format, count()))
        spare = (letter for letter in letters if letter not in own.values())
        self.names: dict[Value | DraftOp, str] = {value: own.get(value) or next(spare) for value in self.sources}
        inner = [each for op in self.ops for each in (op, *op.later_outputs) if each not in draft.results]
        self.names |= {op: f"t{number}" for number, op in enumerate(inner, 1)}
        states = (state for op in draft.ops if op.body for state in op.body.inputs)
        self.names |= {state: f"s{number}" for number, state in enumerate(states, 1)}
        self.names |= {op: f"y{n}" if len(draft.results) > 1 else "y" for n, op in enumerate(draft.results, 1)}

    def name(self, ref: Ref | None) -> str:
        if isinstance(ref, np.ndarray):
            return (
                str(ref.tolist()).replace(" ", "") if ref.size <= _MOST_NUMBERS else f"constant{shape_text(ref.shape)}"
            )
        return '""' if ref is None else self.names[ref]

    def onnx(self) -> str:
        lines = []
        for op in self.ops:
            op_type, operands, attrs = in_opset(op, self.draft.opset)
            given = ", ".join(f"{k}={_short(v) if isinstance(v, Sequence) and not isinstance(v, str) else repr(v)}"
                              for k, v in attrs.items())  # fmt: skip
            if op.body:
                given = " => ".join(f"({', '.join(self.names[each] for each in ends)})" for ends in op.body)
            head = f"{op_type}<{given}>".replace("'", '"') if given else op_type
            results = ", ".join(self.names[each] for each in (op, *op.later_outputs))
            place = "  # in the Loop" if op.is_looped else ""
            lines.append(f"{results} = {head}({', '.join(map(self._operand, operands))}){place}")
        sources = [
            f"# {name} is {'' if name == value.name else printable(value.name) + ' '}{shape_text(value.shape)}"
            for value in self.sources
            for name in [self.names[value]]
        ]
        return "\n".join(sources + lines + self.rest)

    def _operand(self, operand: Operand) -> str:
        return _short(current(operand)) if isinstance(operand, tuple) else self.name(operand)

    def pytorch(self) -> str:
        """Empty if some op has no plain PyTorch form, or if it would only name a constant or an operand."""
        only_names = all(op.op_type == "Identity" for op in self.ops)
        if not self.sources or only_names or any(op.body for op in self.draft.ops):
            return ""
        uses = Counter(ref for op in self.ops for ref in op.inputs if isinstance(ref, DraftOp))
        uses.update(ref for op in self.ops for sizes in op.lists.values() for ref in _measured(sizes))
        pending: dict[DraftOp, str] = {}
        lines = []
        for op in self.ops:
            inputs = [pending.pop(r) if isinstance(r, DraftOp) and r in pending else self.name(r) for r in op.inputs]
            for index, ref in enumerate(op.inputs):
                if isinstance(ref, np.ndarray) and ref.size == 1:
                    inputs[index] = str(ref.flat[0]).replace("inf", "torch.inf").replace("nan", "torch.nan")
            code = self._call(op, inputs)
            if not code:
                return ""
            chains = uses[op] == 1 and op not in self.draft.results and op.op_type not in _OPERATORS
            if chains and len(code) < _LINE // 2 and not self.rest:
                pending[op] = code
            else:
                lines.append(f"{self.names[op]} = {code}")
        shapes = ", ".join(f"{self.names[value]} is {shape_text(value.shape)}" for value in self.sources)
        old = _as_written(self.draft)
        return "\n".join([f"# {f'in place of {old}; ' if old else ''}{shapes}", *lines, *self.rest])

    def _size(self, size: Size) -> str:
        if not size.free:
            return str(size.now)
        how, first, second = size.recipe
        if how == "axis" and first in self.names:
            return f"{self.names[first]}.size({second})"
        if how == "Start":
            return f"max({self._size(first)}, -{self._size(second)})"
        if how in _ON_SIZES:
            left, right = self._size(first), self._size(second)
            left = f"({left})" if how in ("Mul", "Div") and _is_sum(first) else left
            right = f"({right})" if " " in right and how != "Add" and not how == second.recipe[0] == "Mul" else right
            return f"{left} {_ON_SIZES[how]} {right}"
        return str(size.now)

    def _sizes(self, sizes: Dims) -> str:
        return ", ".join(map(self._size, sizes))

    def _call(self, op: DraftOp, inputs: list[str]) -> str:
        if op.later_outputs or not inputs or any(isinstance(ref, np.ndarray) and ref.size != 1 for ref in op.inputs):
            return ""
        op_type, attrs, lists, x = op.op_type, op.attrs, op.lists, inputs[0]
        if op_type in ("Reshape", "Expand", "Slice") and not lists:
            return ""
        is_number = [isinstance(ref, np.ndarray) for ref in op.inputs]
        if op_type == "Expand" and is_number[0]:
            return f"torch.full([{self._sizes(op.shape)}], {x})"
        if op_type in ("Max", "Min") and len(inputs) == 2 and sum(is_number) == 1:
            tensor, bound = inputs[::-1] if is_number[0] else inputs
            return f"{tensor}.clamp({'min' if op_type == 'Max' else 'max'}={bound})"
        if all(is_number) or (any(is_number) and op_type == "Concat"):
            return ""
        if op_type == "Div" and not _is_float(op):
            return f'torch.div({", ".join(inputs)}, rounding_mode="trunc")'
        if op_type == "Mod":
            return f"torch.{'fmod' if attrs.get('fmod') else 'remainder'}({', '.join(inputs)})"
        if op_type in _OPERATORS:
            return f" {_OPERATORS[op_type]} ".join(inputs)
        if op_type in _FUNCTIONS:
            return f"{_FUNCTIONS[op_type]}({', '.join(inputs)})"
        if op_type in _REDUCTIONS and (axes := current(lists.get("axes", ())) or attrs.get("axes")):
            return f"{x}.{_REDUCTIONS[op_type]}({list(axes)}, keepdim={bool(attrs.get('keepdims', 1))})"
        forms: dict[str, Callable[[], str]] = {
            "Identity": lambda: x,
            "Cast": lambda: f"{x}.to(torch.{DTYPES[attrs['to']]})",
            "Reshape": lambda: f"{x}.reshape({self._reshaped(lists['to'])})",
            "Expand": lambda: f"{x}.expand({self._expanded(op)})",
            "Transpose": lambda: f"{x}.permute({', '.join(map(str, attrs['perm']))})",
            "Slice": lambda: self._sliced(op, x),
            "Concat": lambda: f"torch.cat([{', '.join(inputs)}], {attrs['axis']})",
            "Softmax": lambda: f"{x}.softmax({attrs.get('axis', -1)})",
            "LogSoftmax": lambda: f"{x}.log_softmax({attrs['axis']})",
            "DepthToSpace": lambda: f"F.pixel_shuffle({x}, {attrs['blocksize']})",
            "SpaceToDepth": lambda: f"F.pixel_unshuffle({x}, {attrs['blocksize']})",
        }
        if "scales" in lists:
            return f'F.interpolate({x}, scale_factor={current(lists["scales"][2:])}, mode="nearest")'
        if "indices" in lists:
            indices = current(lists["indices"])
            first, last = indices[0], indices[-1]
            stride = indices[1] - first if len(indices) > 1 else -1
            return f"{x}.index_select({attrs['axis']}, torch.arange({first}, {last + stride}, {stride}))"
        if "pads" in lists:
            return self._padded(op, inputs)
        return forms[op_type]() if op_type in forms else ""

    def _reshaped(self, sizes: Dims) -> str:
        if sum(size.free for size in sizes) == 1:
            return ", ".join("-1" if size.free else str(size.now) for size in sizes)
        return self._sizes(sizes) or "()"

    def _expanded(self, op: DraftOp) -> str:
        pairs = zip(op.lists["to"], op.shape, strict=True)
        return ", ".join(self._size(written) if written == size else "-1" for written, size in pairs)

    def _sliced(self, op: DraftOp, x: str) -> str:
        index, flips = [":"] * len(op.shape), ""
        for start, end, axis, stride in zip(*op.lists.values(), strict=True):
            ends = "" if abs(end.now) > _FAR else self._size(end)
            if stride.now > 0:
                index[axis.now] = (
                    f"{self._size(start) if start.now or start.free else ''}:{ends}:{stride.now}".removesuffix(":1")
                )
                continue
            # PyTorch has no negative step, so the same elements are taken forwards after a flip.
            source = op.inputs[0]
            length = (current(source.shape) if isinstance(source, DraftOp) else getattr(source, "shape", ()))[axis.now]
            taken = range(length)[start.now : end.now : stride.now]
            flips += f".flip({axis.now})"
            if len(taken) < length:
                index[axis.now] = f"{length - 1 - taken.start}:{length - 1 - taken.stop}:{-stride.now}"
        return x + flips + (f"[{', '.join(index)}]" if set(index) != {":"} else "")

    def _padded(self, op: DraftOp, inputs: list[str]) -> str:
        pads, rank, mode = op.lists["pads"], len(op.shape), op.attrs.get("mode", "constant")
        first = next((axis for axis in range(rank) if pads[axis].now or pads[axis + rank].now), rank - 1)
        if mode != "constant" and not 1 <= first <= 2 <= rank <= first + 3:
            return ""  # F.pad mirrors only the last one to three axes, after one or two others
        amounts = self._sizes(tuple(pads[axis + side] for axis in reversed(range(first, rank)) for side in (0, rank)))
        value = f", value={inputs[1]}" if len(inputs) > 1 else ""
        extra = value if mode == "constant" else f', mode="{_PAD_MODES.get(mode, mode)}"'
        return f"F.pad({inputs[0]}, ({amounts}){extra})"


def _is_sum(size: Size) -> bool:
    return size.free and size.recipe[0] in ("Add", "Sub")


def _is_float(ref: Ref | None) -> bool:
    """Among the ops that have a PyTorch form, only a Cast gives numbers of another type than its operand's."""
    while isinstance(ref, DraftOp) and ref.op_type != "Cast" and ref.inputs:
        ref = ref.inputs[ref.op_type == "Where"]
    if isinstance(ref, DraftOp):
        return ref.op_type == "Cast" and "float" in DTYPES[ref.attrs["to"]]
    return ref is not None and "float" in str(ref.dtype)


def _measured(sizes: Sequence[Size]) -> list[DraftOp]:
    """The ops whose shapes these sizes are read from."""
    parts = [part for size in sizes for part in size.recipe[1:]]
    inner = [part for part in parts if isinstance(part, Size)]
    return [part for part in parts if isinstance(part, DraftOp)] + (_measured(inner) if inner else [])


def _as_written(draft: Draft) -> str:
    """The PyTorch call that most likely made the node."""
    node = draft.covers[0]
    second = node.input(1)
    if node.op_type == "Tile" and second and second.data is not None:
        return f".repeat({', '.join(map(str, second.data.tolist()))})"
    if node.op_type == "Expand":
        return f".expand({', '.join(map(str, node.outputs[0].shape or ()))})"
    if node.op_type == "Transpose" and "perm" in node.attrs:
        return f".permute({', '.join(map(str, node.attrs['perm']))})"
    if node.op_type in _OPERATORS:
        return f"the {_OPERATORS[node.op_type]}"
    return {"Slice": "the slicing", "Pad": "F.pad", "Where": "torch.where", "Einsum": "torch.einsum"}.get(
        node.op_type, ""
    )
