"""A number that is cast to bool, and then read by a GPU's Where."""

import pytest

from mobilediag import scan
from testkit.support import save

SELECTED = "c = Cast <to = 9> ({0}) u = Unsqueeze (c, first) y = Where (u, a, b)"


@pytest.mark.parametrize(
    ("name", "severities"),
    [
        ("attention_mask", [None, None, None]),
        ("input_ids", [None, "error", None]),
        ("flags", ["warning", "warning", None]),
    ],
)
def test_the_severity_follows_what_the_input_may_hold(tmp_path, name, severities):
    inputs = f"int64[8] {name}, float[1,8] a, float[1,8] b"
    path = save(tmp_path, f"g ({inputs}) => (float[1,8] y) <int64[1] first = {{0}}> {{ {SELECTED.format(name)} }}")
    scans = (scan(path, backend=backend, mnn="3.6.1") for backend in ("metal", "opencl-image", "opencl-buffer"))
    found = (next((f.severity for f in each.findings if f.kind.endswith("-condition")), None) for each in scans)
    assert list(found) == severities
