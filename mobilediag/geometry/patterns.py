"""The regions that MNN makes for each kind of movement, from shapes alone."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby, product, starmap
from math import prod
from typing import NamedTuple

from mobilediag.ir.plan import Axis, Region
from mobilediag.ir.sizes import Shape
from mobilediag.ir.window import Window

# Axes of size 1 move nothing, but fusion looks at their strides, so each op fills them in as MNN does.
UNIT = Axis(1, 1, 1)
STILL = Axis(1, 0, 0)

memoised = lru_cache(maxsize=4096)  # models repeat their layers


class Pattern(NamedTuple):
    """A family of regions that has no source tensor yet."""

    first: Region
    outer: tuple[Axis, ...] = ()


def strides_of(shape: Sequence[int]) -> list[int]:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size
    return strides[::-1]


def collapse_around(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The elements before, along and after an axis."""
    axis %= len(shape)
    return prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])


def pack(axes: Sequence[Axis], src: int = 0, dst: int = 0, filler: Axis = UNIT) -> Pattern:
    """The last three axes make the region; MNN enumerates the rest."""
    inner = (*[filler] * (3 - len(axes)), *axes[-3:])
    return Pattern(Region(inner, src, dst), tuple(axis for axis in axes[:-3] if axis.size != 1))


def gather_into(sizes: Sequence[int], steps: Sequence[int]) -> list[Axis]:
    """Axes that read with the given steps and write a dense block."""
    return list(map(Axis, sizes, steps, strides_of(sizes)))


def run(size: int, src: int = 0, dst: int = 0) -> Pattern:
    """Consecutive elements."""
    return pack([Axis(size, 1, 1)], src, dst)


@memoised
def whole(size: int) -> Pattern:
    """A whole tensor, as a reshape copies it."""
    return pack([Axis(size, 1, 1)], filler=Axis(1, size, size))


def swap(outside: int, first: int, second: int) -> Pattern:
    """`[outside, first, second]` to `[outside, second, first]`."""
    return pack(gather_into((outside, second, first), (first * second, 1, second)))


def mirrored(pattern: Pattern) -> Pattern:
    """The same movement from destination to source."""

    def flip(axes: Sequence[Axis]) -> tuple[Axis, ...]:
        return tuple(Axis(axis.size, axis.dst, axis.src) for axis in axes)

    first = pattern.first
    return Pattern(Region(flip(first.axes), first.dst_offset, first.src_offset), flip(pattern.outer))


@memoised
def broadcast(source: Shape, target: Shape) -> Pattern:
    """Neighbouring axes merge while they are all repeated or all kept."""
    if prod(source) == prod(target):
        return whole(prod(source))
    aligned = (1,) * (len(target) - len(source)) + source
    moving = [(have != 1, want) for have, want in zip(aligned, target, strict=False) if want != 1]
    runs = [(kept, prod(size for _, size in axes)) for kept, axes in groupby(moving, key=lambda axis: axis[0])]
    strides = strides_of([size if kept else 1 for kept, size in runs])
    steps = [stride if kept else 0 for stride, (kept, _) in zip(strides, runs, strict=True)]
    return pack(gather_into([size for _, size in runs], steps))


@memoised
def tile_per_repeat(shape: Shape, repeats: Shape) -> Pattern:
    """The input's last three axes make the region, and every repeat is enumerated."""
    target_strides = strides_of([size * times for size, times in zip(shape, repeats, strict=True)])
    copy = pack(list(map(Axis, shape, strides_of(shape), target_strides)))
    copies = [Axis(times, 0, size * stride) for size, times, stride in zip(shape, repeats, target_strides, strict=True)]
    return Pattern(copy.first, (*(axis for axis in copies if axis.size > 1), *copy.outer))


@memoised
def tile(shape: Shape, repeats: Shape) -> Pattern:
    """Each axis is a repeat and then a length. Like neighbours merge, but not the length of a repeated axis."""
    runs: list[tuple[str, int, int]] = []  # kind, size, source stride
    for size, times, stride in zip(shape, repeats, strides_of(shape), strict=True):
        for kind, length, step in (("repeat", times, 0), ("kept" if times == 1 else "apart", size, stride)):
            if length > 1:
                merges = bool(runs) and runs[-1][0] == kind != "apart"
                runs.append((kind, length * runs.pop()[1] if merges else length, step))
    axes = gather_into([size for _, size, _ in runs], [step for _, _, step in runs])
    return pack(axes + [STILL] * (3 - len(axes)))


@memoised
def transpose(shape: Shape, order: Shape) -> Pattern:
    """Axes that stay next to each other merge. Of many, the three longest make the region."""
    source_strides = strides_of(shape)
    sizes: list[int] = []
    steps: list[int] = []
    previous = None
    for axis in (axis for axis in order if shape[axis] != 1):
        if axis - 1 == previous:
            sizes[-1] *= shape[axis]
            steps[-1] = source_strides[axis]
        else:
            sizes.append(shape[axis])
            steps.append(source_strides[axis])
        previous = axis
    if not sizes:
        return whole(1)
    axes = gather_into(sizes, steps)
    if len(sizes) > 4 or (len(sizes) == 4 and sizes[0] > sum(sizes[1:])):
        longest = sorted(sizes)[-3:]
        for place in reversed(range(len(axes))):
            if axes[place].size in longest:
                longest.remove(axes[place].size)
                slot = len(axes) - 3 + len(longest)
                axes[place], axes[slot] = axes[slot], axes[place]
    return pack(axes, filler=STILL)


@memoised
def strided_slice(shape: Shape, ranges: tuple[range, ...]) -> Pattern:
    """No axes merge, not even untouched ones."""
    strides = strides_of(shape)
    sizes = [len(taken) for taken in ranges]
    axes = gather_into(sizes, [taken.step * stride for taken, stride in zip(ranges, strides, strict=True)])
    start = sum(taken.start * stride for taken, stride in zip(ranges, strides, strict=True))
    flipped = max((axis for axis, taken in enumerate(ranges) if taken.step < 0), default=None)
    if flipped is None:
        return pack(axes, start, filler=Axis(1, 1, prod(sizes)))
    # A flip enumerates the axes before it, and on top of that those that an ordinary slice would: these write past
    # the end of the tensor.
    surplus = Axis(prod(sizes[:-3]), axes[0].size * axes[0].src if flipped else 0, prod(sizes))
    region = pack(axes[flipped:], start, filler=Axis(1, 1, prod(sizes[flipped:]))).first
    return Pattern(region, tuple(axis for axis in (surplus, *axes[:flipped]) if axis.size != 1))


def box_slice(shape: Shape, starts: Sequence[int], sizes: Shape) -> Pattern:
    """TensorFlow's Slice, which drops the axes of size 1."""
    strides = strides_of(shape)
    taken = [(size, stride) for size, stride in zip(sizes, strides, strict=True) if size != 1]
    start = sum(first % size * stride for first, size, stride in zip(starts, shape, strides, strict=False))
    return pack(gather_into([s for s, _ in taken], [s for _, s in taken]), start, filler=Axis(1, 0, prod(sizes)))


def section(outside: int, length: int, inside: int, start: int, total: int) -> Pattern:
    """`length` positions from `start` of an axis of `total`, read into a tensor of their own."""
    return pack(gather_into((outside, length, inside), (total * inside, inside, 1)), start * inside)


def depth_to_space(deep: Shape, block: int, depth_first: bool, channels_last: bool) -> Pattern:
    """One region for each position in the block, and each image of the batch."""
    order = (0, 3, 1, 2) if channels_last else (0, 1, 2, 3)
    batch, depth, height, width = (deep[axis] for axis in order)
    channels = depth // block**2
    wide = (batch, channels, height * block, width * block)
    wide_stored = [wide[order.index(axis)] for axis in range(4)]
    image, src_channel, src_row, src_column = (strides_of(deep)[axis] for axis in order)
    _, dst_channel, dst_row, dst_column = (strides_of(wide_stored)[axis] for axis in order)
    per_position, per_channel = (channels, 1) if depth_first else (1, block**2)
    return pack(
        [
            Axis(batch, image, image),
            Axis(block, block * per_position * src_channel, dst_row),
            Axis(block, per_position * src_channel, dst_column),
            Axis(height, src_row, dst_row * block),
            Axis(width, src_column, dst_column * block),
            Axis(channels, per_channel * src_channel, dst_channel),
        ]
    )


def taps(windows: Sequence[Window], source: Shape, output: Shape, tap_stride: int) -> list[tuple[list[Axis], int, int]]:
    """For each kernel position that meets the source: its axes, and its source and destination offsets."""
    per_axis = zip(windows, source, output, strides_of(source), strides_of(output), strict=True)
    found = []
    for number, parts in enumerate(product(*starmap(_taps_along, per_axis))):
        axes, src, dst = zip(*parts, strict=True)
        if all(axis.size for axis in axes):
            found.append((list(axes), sum(src), sum(dst) + number * tap_stride))
    return found


def _taps_along(window: Window, size: int, output: int, src: int, dst: int) -> Iterator[tuple[Axis, int, int]]:
    """For each tap, the output positions at which it lies inside the source."""
    for tap in range(window.kernel):
        shift = tap * window.dilation - window.leading_pad(size, output)
        inside = range(max(0, -(shift // window.stride)), min(output, (size - 1 - shift) // window.stride + 1))
        start = inside.start * window.stride + shift
        yield Axis(len(inside), window.stride * src, dst), start * src, inside.start * dst
