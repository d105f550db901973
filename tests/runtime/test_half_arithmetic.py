import numpy as np
import pytest

from mobilediag.backends.half import HalfTraits, Order, half_traits
from mobilediag.runtime.half import products
from mobilediag.runtime.half.arithmetic import half_sum, store
from mobilediag.runtime.half.drift import measure_drift
from mobilediag.runtime.half.script import OpFacts
from mobilediag.target import BACKENDS, Target, releases

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def any_floats():
    random = np.random.default_rng(0)
    wide = random.standard_normal(200_000) * 10 ** random.uniform(-10, 7, 200_000)
    return np.concatenate([wide, [0, np.inf, -np.inf, np.nan, 65519.9, 65520, 2049, 2051, 3e38]]).astype(np.float32)


def test_rounding_is_that_of_numpy():
    values = any_floats()
    expected = values.astype(np.float16)
    assert not store(values, HalfTraits())
    np.testing.assert_array_equal(values, expected)


def test_rounding_toward_zero_gives_the_next_half_inward():
    given = any_floats()
    given = given[np.isfinite(given)]
    values = given.copy()
    assert store(values, HalfTraits(rounding="toward-zero"))
    halves = np.abs(values).astype(np.float16)
    assert (halves == np.abs(values)).all()
    assert ((halves <= np.abs(given)) & (np.abs(given) < np.nextafter(halves, np.float16(np.inf)))).all()


def test_clamping_takes_infinities_too():
    values = np.float32([-np.inf, 1e9, 1])
    assert store(values, HalfTraits(), clamp=True)
    assert values.tolist() == [-65504, 65504, 1]


@pytest.mark.parametrize(("lanes", "total"), [(1, 2048), (32, 8192), (256, 8192)])
def test_a_sum_of_ones_stalls_in_each_lane(lanes, total):
    assert half_sum(np.ones((3, 8192), np.float32), Order(lanes)).tolist() == [total] * 3


def test_noise_stands_in_for_the_exact_sums_at_their_size():
    random = np.random.default_rng(0)
    left, right = (random.standard_normal(shape, np.float32) for shape in ((64, 1024), (1024, 64)))
    in_floats, noisy = left @ right, left @ right
    product = products.matrix_product([left, right], (False, False), noisy)
    assert products.redo(product, Order(), noisy)
    exact = half_sum(product.terms(np.arange(noisy.size)), Order())
    assert 0.5 < measure_drift(in_floats, noisy).overall / measure_drift(in_floats, exact).overall < 2


def test_a_wrong_reading_of_a_convolution_is_refused():
    source, weights = np.ones((1, 2, 3, 3), np.float32), [np.ones(4, np.float32)]
    for value, fits in ((2, True), (3, False)):
        result = np.full((1, 2, 3, 3), value, np.float32)
        product = products.convolution(OpFacts(params={"common": {}}), source, weights, result)
        assert products.redo(product, Order(), result) is fits


def test_boxes_do_not_hide_lost_scores():
    detections = np.random.default_rng(0).uniform(0, 1, (1, 6, 100)).astype(np.float32)
    detections[:, :4] *= 640
    spoilt = detections.copy()
    spoilt[:, 4:] = 0
    assert measure_drift(detections, spoilt).overall == 1


@pytest.mark.parametrize("backend", BACKENDS)
def test_every_release_has_a_valid_table(backend):
    for release in releases.known():
        traits = half_traits(Target(backend, release, precision="low"))
        assert any(traits.order(kind, 4096, 1) for kind in traits.sums)
