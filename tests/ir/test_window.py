from itertools import product

from mobilediag.ir.window import Convolution, Window


def test_output_size_counts_the_places_where_the_kernel_fits():
    for size, kernel, stride, dilation, before, after in product((1, 6, 7), (1, 3), (1, 2, 3), (1, 2), (0, 2), (0, 1)):
        window = Window(kernel, stride, dilation, before, after)
        starts = range(-before, size + after, stride)
        assert window.output_size(size) == sum(start + (kernel - 1) * dilation < size + after for start in starts)
        assert window.output_size(window.transposed_output_size(size)) == size


def test_same_and_valid_ignore_the_pads():
    same, valid = (Window(4, 2, 1, 9, 9, mode) for mode in ("SAME", "VALID"))
    assert (same.output_size(7), same.leading_pad(7, 4), same.transposed_output_size(4)) == (4, 1, 8)
    assert valid.output_size(7) == 2


def test_each_form_of_the_table():
    assert Convolution.of({}) == Convolution((Window(1), Window(1)), 1, 0, 0)
    planar = {"kernelY": 3, "strideX": 2, "padY": 1, "group": 2, "inputCount": 4, "outputCount": 6}
    assert Convolution.of(planar) == Convolution((Window(3, 1, 1, 1, 1), Window(1, 2)), 2, 4, 6)
    uneven = Convolution.of(planar | {"pads": [1, 2, 3, 4]}, kernel=(5, 7))
    assert uneven.windows == (Window(5, 1, 1, 1, 3), Window(7, 2, 1, 2, 4))
    volume = Convolution.of({"kernels": [1, 2, 3], "strides": [1, 1, 2], "pads": [0, 0, 1]})
    assert (volume.kernel, volume.windows[2]) == ((1, 2, 3), Window(3, 2, 1, 1, 1))
