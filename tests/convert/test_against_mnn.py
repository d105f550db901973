"""The modelled graph beside the file that the installed converter writes."""

import numpy as np
import onnx
import pytest

from mobilediag.convert import convert, converter_traits
from mobilediag.formats.mnn.file import read_mnn
from mobilediag.formats.onnx.model import read_onnx
from mobilediag.geometry import geometry_traits, lower
from mobilediag.ir.sizes import Sizes
from mobilediag.target import Target
from mobilediag.target.releases import resolve
from testkit.converter_graphs import GRAPHS, SEQUENCES, write
from testkit.mnn_oracle import computed, outline
from testkit.random_graphs import random_model


def both(engine, path):
    model = read_onnx(path)
    ours = convert(model, converter_traits(Target(mnn=resolve(engine.version)[0])))
    theirs = read_mnn(engine.convert(path), Sizes({value.name: value.shape for value in model.graph.inputs})).graph
    return ours, theirs


def assert_same_parameters(ours, theirs):
    # A Slice has three ways to state the same cuts, and its outputs' shapes show them.
    for key in ours.keys() & theirs.keys() - {"sourceType", "slicePoints"}:
        if isinstance(ours[key], dict):
            assert_same_parameters(ours[key], theirs[key])
        elif isinstance(ours[key], str):
            assert ours[key] == theirs[key], key
        else:
            np.testing.assert_allclose(ours[key], theirs[key], rtol=1e-6, err_msg=key)


@pytest.mark.parametrize("name", GRAPHS)
def test_each_op_and_pattern(engine, tmp_path, name):
    ours, theirs = both(engine, write(tmp_path, *GRAPHS[name]))
    assert outline(ours) == outline(theirs)
    for our, their in zip(computed(ours), computed(theirs), strict=True):
        assert_same_parameters(our.params, their.params)


@pytest.mark.parametrize("name", ["conv-norm-relu", "groups", "query-key", "conv-1d", "pools"])
def test_ops_that_run_as_kernels_have_the_names_in_the_file(engine, tmp_path, name):
    graphs = both(engine, write(tmp_path, *GRAPHS[name]))
    kernels = ("Convolution", "MatMul", "Pooling", "Pooling3D")
    ours, theirs = ([op.name for op in computed(graph) if op.type in kernels] for graph in graphs)
    assert ours == theirs != []


@pytest.mark.parametrize("name", SEQUENCES)
def test_sequences_make_about_as_many_regions(engine, tmp_path, name):
    path, release = write(tmp_path, *SEQUENCES[name]), resolve(engine.version)[0]
    plan = lower(
        convert(read_onnx(path), converter_traits(Target(mnn=release))), geometry_traits(Target("cpu", release))
    )
    measured = sum(command.regions for command in engine.trace(engine.convert(path)))
    assert not plan.skipped
    assert abs(sum(raster.regions for raster in plan.rasters) - measured) <= 1


def test_random_graphs(engine, tmp_path):
    path, differing = str(tmp_path / "model.onnx"), []
    for seed in range(5000, 5150):
        model = random_model(seed)
        if any(node.op_type == "Einsum" for node in model.graph.node):
            continue  # the converter gets some of these wrong, and then so are the shapes in its file
        onnx.save(model, path)
        ours, theirs = both(engine, path)
        if outline(ours) != outline(theirs):
            differing.append(seed)
    assert differing == []
