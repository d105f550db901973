"""Each pattern of regions, executed on an index array, must do what NumPy does."""

import random
from math import prod

import numpy as np
import pytest

from mobilediag.geometry import geometry_traits, lower, patterns
from mobilediag.geometry.compose import compose
from mobilediag.geometry.fusion import fuse_family, regrouped, screen, singles
from mobilediag.ir.graph import Graph, Op, Tensor
from mobilediag.ir.plan import Family
from mobilediag.target import Target

SEEDS = range(150)
ERAS = ["2.8.2", "2.9.2", "2.9.5", "3.1.0", "3.6.1"]


def family(pattern, shape=(1,)):
    return Family(*pattern, Tensor("source", tuple(shape)), ())


def execute(families, source, shape):
    result = np.zeros(prod(shape), source.dtype)
    for region in (region for each in families for region in each.members()):
        index = np.indices([axis.size for axis in region.axes]).reshape(3, -1)
        read = region.src_offset + np.array([axis.src for axis in region.axes]) @ index
        result[region.dst_offset + np.array([axis.dst for axis in region.axes]) @ index] = source.ravel()[read]
    return result.reshape(shape)


def random_array(rng, most=6, sides=(1, 2, 2, 3, 4)):
    shape = [rng.choice(sides) for _ in range(rng.randint(1, most))]
    return np.arange(1, prod(shape) + 1).reshape(shape)


def random_transpose(rng, x):
    order = tuple(rng.sample(range(x.ndim), x.ndim))
    return patterns.transpose(x.shape, order), x.transpose(order)


def random_slice(rng, x):
    ranges = tuple(range(rng.randrange(n), n, rng.randint(1, 2)) if rng.random() < 0.4 else range(n) for n in x.shape)
    return patterns.strided_slice(x.shape, ranges), x[np.ix_(*ranges)]


def random_tile(rng, x):
    repeats = tuple(rng.choice((1, 1, 2, 3)) for _ in x.shape)
    return rng.choice((patterns.tile, patterns.tile_per_repeat))(x.shape, repeats), np.tile(x, repeats)


def random_broadcast(rng, x):
    shape = (2, *(rng.choice((1, 3)) if size == 1 else size for size in x.shape))
    return patterns.broadcast(x.shape, shape), np.broadcast_to(x, shape)


@pytest.mark.parametrize("movement", [random_transpose, random_slice, random_tile, random_broadcast])
def test_regions_move_data_as_numpy_does(movement):
    for seed in SEEDS:
        rng = random.Random(seed)
        x = random_array(rng)
        pattern, expected = movement(rng, x)
        assert np.array_equal(execute([family(pattern)], x, expected.shape), expected), seed


@pytest.mark.parametrize("depth_first", [True, False])
def test_depth_to_space(depth_first):
    x = np.arange(2 * 12 * 3 * 5).reshape(2, 12, 3, 5)
    blocks = x.reshape(2, 2, 2, 3, 3, 5).transpose(0, 3, 4, 1, 5, 2)
    if not depth_first:
        blocks = x.reshape(2, 3, 2, 2, 3, 5).transpose(0, 1, 4, 2, 5, 3)
    made = family(patterns.depth_to_space(x.shape, 2, depth_first, channels_last=False))
    assert made.regions == 8
    assert np.array_equal(execute([made], x, (2, 3, 6, 10)), blocks.reshape(2, 3, 6, 10))


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "constant"])
def test_pad_of_the_last_three_axes(mode):
    for seed in range(40):
        rng = random.Random(seed)
        x = random_array(rng, 3, (3, 4, 5))
        amounts = np.array([(rng.randint(0, 2), rng.randint(0, 2)) for _ in x.shape])
        expected = np.pad(x, amounts, mode)
        source, output = Tensor("x", x.shape), Tensor("y", expected.shape)
        pads = Tensor("pads", amounts.shape, constant=True, data=amounts)
        graph = Graph([source], [output], [Op("Padding", "y", [source, pads], [output], {"mode": mode.upper()})])
        (raster,) = lower(graph, geometry_traits(Target("cpu", "3.6.1"))).rasters
        assert np.array_equal(execute(raster.families, x, expected.shape), expected), seed


def reshaped(rng, x):
    factors = [p for size in x.shape for p in ((2, 2) if size == 4 else (size,))]
    rng.shuffle(factors)
    return x.reshape(factors)


@pytest.mark.parametrize("release", ERAS)
def test_fusing_a_family_at_once_equals_fusing_each_member(release):
    traits, fused_families = geometry_traits(Target("cpu", release)).fusion, 0
    for seed in range(3000):
        rng = random.Random(seed)
        x = random_array(rng, 5, (2, 3, 4, 4))
        first, middle = rng.choice((random_transpose, random_slice))(rng, x)
        second, _ = rng.choice((random_transpose, random_slice))(rng, reshaped(rng, middle))
        producer, consumer = family(first, x.shape), family(second)
        if not producer.outer and consumer.outer and (fused := fuse_family(producer, consumer, traits)):
            fused_families += 1
            assert list(fused.members()) == [compose(producer.first, r, x.size, traits) for r in consumer.members()]
    assert fused_families > 50


@pytest.mark.parametrize("release", ERAS[1:])
def test_screening_a_producer_with_numpy_equals_asking_each_member(release):
    traits, outcomes = geometry_traits(Target("cpu", release)).fusion, set()
    for seed in range(1200):
        rng = random.Random(seed)
        x = random_array(rng, 5, (2, 3, 4, 4))
        first, middle = rng.choice((random_transpose, random_slice))(rng, x)
        producer, consumer = family(first), family(rng.choice((random_transpose, random_slice))(rng, middle)[0])
        readers, accepted, pairs = list(consumer.members()), 0, []
        for reader in readers:
            pieces = {region: compose(region, reader, x.size, traits) for region in producer.members()}
            if None in pieces.values():
                break
            pairs += [(accepted, region) for region in pieces if pieces[region].volume]
            accepted += 1
        assert screen(producer, readers, traits) == (accepted, pairs), seed
        if producer.outer and consumer.outer:
            outcomes.add(accepted == len(readers))
    assert outcomes == {True, False}


def test_a_billion_regions_are_one_family():
    made = family(patterns.tile_per_repeat((1000, 1, 1, 2, 2, 2), (1, 1000, 1000, 1, 1, 1)))
    assert made.regions == 10**9
    assert [axis.size for axis in made.outer] == [1000, 1000, 1000]


def test_regrouping_keeps_the_regions_and_their_order():
    for seed in SEEDS:
        rng = random.Random(seed)
        whole = family(random_slice(rng, random_array(rng, 7))[0])
        assert len(regrouped(singles(whole))) == 1
        some = [member for member in singles(whole) if rng.random() < 0.8]
        assert [region for each in regrouped(some) for region in each.members()] == [each.first for each in some]
