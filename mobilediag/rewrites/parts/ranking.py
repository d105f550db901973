"""The order of a row's values, from comparisons of every pair."""

from math import prod

from mobilediag.rewrites.engine.dims import DeclinedError, Size, current
from mobilediag.rewrites.engine.tensors import Tensor, arange


def best_positions(rows: Tensor, count: Size, largest: bool, last_wins: bool, most_pairs: int) -> Tensor:
    """For each row of a matrix, where its best value is, and then the next best. The shape is [rows, 1, count]."""
    draft, (height, length) = rows.draft, rows.shape
    if prod(current((height, length, length))) > most_pairs:
        raise DeclinedError("comparing every pair would take too much memory")
    positions = arange(draft, length).cast("int32")
    own, rival = rows.reshape(height, length, 1), rows.reshape(height, 1, length)
    better, worse = ((a > b).cast("int32") for a, b in ((rival, own), (own, rival))[:: 1 if largest else -1])
    earlier = positions.reshape(1, length, 1) > positions.reshape(1, 1, length)
    wins_tie = (earlier.swap() if last_wins else earlier).cast("int32")
    rivals = (better + (better.like(1) - better - worse) * wins_tie).reduce("Sum", 2)
    places = arange(draft, count).cast("int32").reshape(1, 1, count) if count.free or count.now > 1 else 0
    return (rivals.apply("Equal", places).cast("int32") * positions.reshape(1, length, 1)).reduce("Sum", 1)
