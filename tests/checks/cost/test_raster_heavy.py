import pytest

from mobilediag import scan
from testkit.support import save

BLOCK = """
  m{0} = ReduceMean <axes = [1]> (x{0})  c{0} = Sub (x{0}, m{0})  q{0} = {2}  v{0} = ReduceMean <axes = [1]> (q{0})
  s{0} = Add (v{0}, eps)  d{0} = Sqrt (s{0})  n{0} = Div (c{0}, d{0})  x{1} = Conv (n{0}, w{0})"""


def weights(name, *shape):
    return f"float{list(shape)} {name} = {{{','.join(str(i % 7) for i in range(shape[0] * shape[1]))}}}"


def normalised(blocks, square):
    body = "".join(BLOCK.format(i, i + 1, square.format(i)) for i in range(blocks))
    constants = ", ".join(weights(f"w{i}", 8, 8, 1, 1) for i in range(blocks + 1))
    head = f"g (float[1,8,6,6] x) => (x{blocks}) <{constants}, float eps = {{0.00001}}, float two = {{2}}>"
    return f"{head} {{ x0 = Conv (x, w{blocks}) {body} }}"


def grouped(groups, channels):
    head = f"g (float[1,{groups * channels},4,4] x) => (y) <{weights('w', groups * channels, channels, 1, 1)}>"
    return f"{head} {{ a = Relu (x) y = Conv <group = {groups}> (a, w) }}"


def found(path, **options):
    return [finding for finding in scan(path, **options).findings if finding.rule == "raster-heavy"]


@pytest.mark.parametrize("square", ["Mul (c{0}, c{0})", "Pow (c{0}, two)"])
def test_normalisations_between_convolutions_account_for_the_traced_rasters(square, tmp_path, engine):
    path = save(tmp_path, normalised(16, square))
    converted = engine.convert(path)
    traced = sum(command.type == "Raster" for command in engine.trace(converted))
    for each in (path, converted):
        (finding,) = found(each)
        assert (finding.severity, len(finding.places)) == ("warning", 16)
        assert sum(place.count for place in finding.places) == traced - 2  # the input's and the output's layout


def test_a_normalisation_costs_more_before_3_4_0(tmp_path):
    path = save(tmp_path, normalised(1, "Mul (c{0}, c{0})"))
    assert [found(path, mnn=release)[0].places[0].count for release in ("3.3.0", "3.4.0")] == [6, 2]


def test_a_grouped_convolution_is_blamed_for_its_split(tmp_path, engine):
    path = save(tmp_path, grouped(128, 8))
    (finding,) = found(path)
    assert (finding.severity, finding.nodes, finding.places[0].count) == ("warning", ["y"], 129)
    assert found(engine.convert(path))[0].places[0].count == 129


@pytest.mark.parametrize(("groups", "channels"), [(2, 8), (128, 1)])
def test_two_groups_and_depthwise_are_quiet(groups, channels, tmp_path):
    assert not found(save(tmp_path, grouped(groups, channels)))
