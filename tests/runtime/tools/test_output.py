"""The readers of what the tool and adb print and write, on real samples and on damaged ones."""

import random
from contextlib import suppress

import numpy as np
import pytest

from mobilediag import MobilediagError
from mobilediag.formats.mnn.variables import decode_variables, encode_variables
from mobilediag.formats.mnn.wire import CorruptError
from mobilediag.run_results import ToolTiming
from mobilediag.runtime.runs import Run, TracedCommand
from mobilediag.runtime.tools import output
from mobilediag.runtime.tools.phone import choose_serial, parse_devices

# Lines as 3.6.1 printed them, from several runs.
PRINTED = """Test m.mnn from input info: .
Use extra forward type: 7
cacheFileName=s tuning.cache in main, 263
Can't open file:tuning.cache
Load Cache file error.
main, 362, cost time: 0.148000 ms
Run for 0 time
Raster [Input] a/b_raster_0_0, type:2-32, Max: 0.999820, Min: 0.000885, Avg: 0.504945, [1,3]
Raster [Input] a/b_raster_0_1, type:2-32, Max: nan, Min: -nan, Avg: inf, [1,3]
Raster [Output] a/b_raster_0_0, type:2-32, Max: 0.999820, Min: 0.000885, Avg: 0.504945, [2,3]
TopKV2 [Input] a/b_0, type:2-32, Max: 0.999820, Min: 0.000885, Avg: 0.504945, [2,3]
TopKV2 [Output] a/b_0, type:2-32, Max: 1.489300, Min: 0.000000, Avg: 0.161496, []
TopKV2 [Output] a/b_1, type:0-32, Max: 1.000000, Min: 0.000000, Avg: 0.161496, []
before compare y.1: (2, 2, )
Run for 1 time
Raster [Output] a/b_raster_0_0, type:2-32, Max: 0.999820, Min: 0.000885, Avg: 0.504945, [2,3]
Per Op Trace:
a/b [TopKV2] : 0.0020000 ms, FLOP: 0.0078125, COUNT: 2, Speed: inf GFlops
Per Type Trace:
TopKV2 : 0.0020000 ms, FLOP: 0.0078125, COUNT: 2, Speed: 3.9062498 GFlops
Avg= 1.343000 ms, min= 1.279000 ms, max= 1.407000 ms
"""
TEXT = b"1.5\n-nan(ind)\n-inf\n1e+06\n"
ARRAYS = {
    "a/b": np.array([[1.5, np.nan]], np.float32), "s": np.array(7, np.int32), "empty": np.zeros((0, 3), np.float32),
    "i": np.array([-128, 127], np.int8), "u": np.array([255], np.uint8),
}  # fmt: skip


def damaged(data, count):
    """Seeded copies that are cut, and have bytes changed, dropped or repeated."""
    draw = random.Random(0)
    for _ in range(count):
        copy = bytearray(data[: draw.choice([len(data), len(data), draw.randrange(len(data))])])
        for _ in range(draw.randrange(1, 5)):
            at = draw.randrange(len(copy) + 1)
            piece = [draw.randbytes(1), draw.randbytes(1), b"\0", b"\xff", b"", b"9" * 5000, copy[at : at + 8] * 2]
            copy[at : at + 1] = draw.choice(piece)
        yield bytes(copy)


def test_the_printed_lines():
    assert output.commands(PRINTED) == [
        TracedCommand("a/b_raster_0", "Raster", (2, 3), 2),
        TracedCommand("a/b", "TopKV2", (), 0),
    ]
    assert output.command_times(PRINTED) == {("a/b", "TopKV2"): 0.001}
    assert output.timing(PRINTED) == ToolTiming(1.343, 1.279, 1.407)
    assert (output.load_ms(PRINTED), output.repeats(PRINTED), output.failed_stage(PRINTED)) == (0.148, 2, None)
    assert output.forward_type(PRINTED) == 7
    assert output.forward_type(PRINTED + "Can't Find type=7 backend, use 0 instead\n") == 0
    np.testing.assert_array_equal(output.text_tensor(PRINTED, "y.1", TEXT), [[1.5, np.nan], [-np.inf, 1e6]])


def test_text_that_is_cut_anywhere_is_refused():
    for end in range(len(TEXT)):
        with pytest.raises(CorruptError):
            output.text_tensor(PRINTED, "y.1", TEXT[:end])


def test_damaged_text_gives_a_value_or_a_refusal():
    readers = output.commands, output.command_times, output.load_ms, output.forward_type, output.failed_stage
    for printed, text in zip(damaged(PRINTED.encode(), 1500), damaged(TEXT, 1500), strict=True):
        printed = printed.decode(errors="replace")
        for read in readers:
            read(printed)
        assert "\n" not in output.last_words(printed)
        assert np.isfinite((output.timing(printed) or ToolTiming(0, 0, 0)).mean)
        with suppress(CorruptError):
            assert output.text_tensor(PRINTED, "y.1", text).shape == (2, 2)
        with suppress(CorruptError):
            assert output.text_tensor(printed, "y.1", TEXT).size == 4


def test_variables_come_back_exactly_and_damaged_ones_are_refused_or_whole():
    data = bytes(encode_variables(ARRAYS))
    for (name, array), written in zip(decode_variables(data)[0], ARRAYS, strict=True):
        np.testing.assert_array_equal(array, ARRAYS[name], strict=True)
        assert name == written
    refused = 0
    for copy in damaged(data, 3000):
        try:
            assert sum(array.nbytes for _, array in decode_variables(copy)[0]) <= len(ARRAYS) * len(copy)
        except CorruptError:
            refused += 1
    assert refused > 1000


def test_a_damaged_list_of_devices_never_gives_another():
    listing = b"* daemon started\nList of devices attached\nR58M\tdevice\n10.0.0.2:5555\toffline\n\n"
    assert parse_devices(listing.decode()) == [("R58M", "device"), ("10.0.0.2:5555", "offline")]
    for copy in damaged(listing, 500):
        with suppress(MobilediagError):
            assert choose_serial(parse_devices(copy.decode(errors="replace")), "R58M") == "R58M"


def test_only_the_tools_own_rounding_of_integers_is_undone():
    expected = {"y": np.array([2**24 + 1, 1234567, 1234567, 2**40])}
    got = {"y": np.array([2**24, 1234570, 1234580, 2**31], np.float32)}
    assert (Run(got, 0, "Module", "float32").outputs_like(expected)["y"] == expected["y"]).tolist() == [1, 0, 0, 0]
    assert (Run(got, 0, "Module", "text").outputs_like(expected)["y"] == expected["y"]).tolist() == [0, 1, 0, 0]
    assert Run(got, 0).outputs_like(expected)["y"] is got["y"]
