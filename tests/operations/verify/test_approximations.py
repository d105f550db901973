"""MNN's converter swaps an exact GELU for an approximation, and `verify` says so where that shows."""

import numpy as np
import pytest

from mobilediag import verify
from testkit.support import save

BY_ERF = """g (float[4,64] x) => (float[4,64] y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    a = Div (x, root)  b = Erf (a)  c = Add (b, one)  d = Mul (x, c)  y = Mul (d, half) }"""
AS_ONE_OP = '<ir_version: 9, opset_import: ["" : 20]> g (float[4,64] x) => (float[4,64] y) { y = Gelu (x) }'
TAIL = {"x": np.linspace(-3.2, -2.6, 256, dtype=np.float32).reshape(4, 64)}  # where the two forms differ by 2% or more


@pytest.mark.parametrize(("text", "has_option"), [(BY_ERF, True), (AS_ONE_OP, False)], ids=["Erf", "Gelu"])
def test_the_approximation_is_named_and_the_option_only_where_it_helps(tmp_path, text, has_option):
    path = save(tmp_path, text)
    usual, exact = (
        verify(path, inputs=TAIL, precision="high", converter=options) for options in (None, "--useGeluApproximation 0")
    )
    said = " ".join(usual.notices)
    assert usual.verdict == exact.verdict == "pass" and "approximation of GELU" in said
    assert ("--useGeluApproximation 0" in said) == has_option == (not exact.outputs[0].rounded)
