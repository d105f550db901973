import numpy as np
import pytest

from mobilediag.operations.verify.attempts import difference_text
from mobilediag.runtime.compare import compare


@pytest.mark.parametrize(
    ("expected", "actual", "ending"),
    [
        ([1, 2, 3], [1, 2, 4], "by up to 1"),
        ([1, 2, 3], [1, 2, np.nan], "1 are NaN and 0 infinite"),
        ([1, 2, np.nan], [1, 2.000001, 0], "in onnxruntime 1 are NaN and 0 infinite, and in MNN fewer"),
        ([1, 2, np.inf], [1, 2.000001, 0], "in onnxruntime 0 are NaN and 1 infinite, and in MNN fewer"),
    ],
)
def test_the_message_names_the_difference_that_fails(expected, actual, ending):
    assert difference_text(compare("y", np.float32(expected), np.float32(actual), 0.01)).endswith(ending)
