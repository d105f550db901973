"""The ways in which MNN's backends hand out memory and take it back. None returns any to the system meanwhile."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

from mobilediag.base.records import record

Release = Callable[[], None]


class Request(NamedTuple):
    size: int  # bytes
    image: tuple[int, int, str] | None = None  # its width, height and element type, if it is an OpenCL image


def round_up(number: int, multiple: int) -> int:
    return number + -number % multiple


class Pool:
    held = 0  # bytes taken from the system

    def take(self, request: Request, fresh: bool = False) -> Release:
        """A `fresh` block is never one that was used before. Calling the result gives the block back."""
        raise NotImplementedError


@record(slots=True, eq=False)
class _Block:
    size: int
    turn: int = -1  # when it became free; negative while it is in use
    left: _Block | None = None
    right: _Block | None = None
    whole: _Block | None = None  # the block that it was cut from


class _BestFit(Pool):
    """Of the free blocks that are large enough, the smallest is taken, and of equals the one freed first."""

    def __init__(self, alignment: int = 1) -> None:
        self._alignment = alignment
        self._free: list[tuple[int, int, _Block]] = []
        self._turns = count()

    def _list(self, block: _Block) -> None:
        block.turn = next(self._turns)
        insort(self._free, (block.size, block.turn, block))

    def _unlist(self, block: _Block) -> _Block:
        del self._free[bisect_left(self._free, (block.size, block.turn))]
        block.turn = -1
        return block

    def _fitting(self, size: int) -> _Block | None:
        index = bisect_left(self._free, (size,))
        return self._unlist(self._free[index][2]) if index < len(self._free) else None

    def _new(self, size: int) -> _Block:
        self.held += size
        return _Block(size)


class WholeBuffers(_BestFit):
    """OpenCL's buffers, which are neither split nor joined."""

    def take(self, request: Request, fresh: bool = False) -> Release:
        return partial(self._list, (None if fresh else self._fitting(request.size)) or self._new(request.size))


class Splitting(_BestFit):
    """MNN's eager allocator. It cuts a free block in two, and joins just those two again once both are free."""

    def __init__(self, alignment: int, source: Pool | None = None) -> None:
        super().__init__(alignment)
        self._source = source  # in place of the system

    def _new(self, size: int) -> _Block:
        if self._source:
            self._source.take(Request(size))
        return super()._new(size)

    def take(self, request: Request, fresh: bool = False) -> Release:
        size = round_up(request.size, self._alignment)
        block = (None if fresh else self._fitting(size)) or self._new(size)
        if block.size > size:
            block.left, block.right = _Block(size, whole=block), _Block(block.size - size, whole=block)
            self._list(block.right)
            block = block.left
        return partial(self._give, block)

    def _give(self, block: _Block) -> None:
        while block.whole:
            other = block.whole.right if block is block.whole.left else block.whole.left
            if other is None or other.turn < 0:
                break
            self._unlist(other)
            block = block.whole
        self._list(block)

    @property
    def stranded(self) -> int:
        """Free bytes that can't go back to the system, since another part of their allocation is in use."""
        return sum(size for size, _, block in self._free if block.whole)


class OneBlock(_BestFit):
    """MNN's deferred allocator. It lays everything out in one block afterwards, so it can stretch a gap to fit."""

    _last: _Block | None = None

    def take(self, request: Request, fresh: bool = False) -> Release:
        size = round_up(request.size, self._alignment)
        if fresh or not self._free:
            block = self._new(size)
            self._link(block, self._last)
            return partial(self._give, block)
        block = self._fitting(size) or self._unlist(self._free[-1][2])
        if block.size > size:
            rest = _Block(block.size - size)
            self._link(rest, block)
            self._list(rest)
        self.held += max(size - block.size, 0)
        block.size = size
        return partial(self._give, block)

    def _link(self, block: _Block, left: _Block | None) -> None:
        block.left = left
        if left:
            block.right, left.right = left.right, block
        if block.right:
            block.right.left = block
        else:
            self._last = block

    def _absorb(self, block: _Block, right: _Block) -> _Block:
        block.size += right.size
        block.right = right.right
        if block.right:
            block.right.left = block
        else:
            self._last = block
        return block

    def _give(self, block: _Block) -> None:
        if block.left and block.left.turn >= 0:
            block = self._absorb(self._unlist(block.left), block)
        if block.right and block.right.turn >= 0:
            self._absorb(block, self._unlist(block.right))
        self._list(block)


class Images(Pool):
    """OpenCL's images. A free one serves a request of its element type that is no wider and no higher."""

    def __init__(self) -> None:
        self._free: list[tuple[int, int, str]] = []

    def take(self, request: Request, fresh: bool = False) -> Release:
        image = width, height, dtype = request.image or (0, 0, "")
        best, waste = None, 0
        for index, (wide, high, holds) in enumerate(() if fresh else self._free):
            # MNN takes a waste of zero for "none found yet", so any later image that fits displaces an exact match.
            if wide >= width and high >= height and holds == dtype and not 0 < waste <= wide * high - width * height:
                best, waste = index, wide * high - width * height
        if best is None:
            self.held += request.size
        return partial(self._free.append, image if best is None else self._free.pop(best))
