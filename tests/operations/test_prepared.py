from mobilediag.ir.sizes import Sizes
from mobilediag.operations.prepared import prepare
from testkit.support import save

SEQUENCE_FROM_A_LOOP = """g (float[3] x, int64 n) => (float[3] y) <bool go = {1}, int64 first = {0}> {
    none = SequenceEmpty ()
    all = Loop (n, go, none) <body = b (int64 i, bool c, seq(float[3]) s) => (bool d, seq(float[3]) t) {
        d = Identity (c)  t = SequenceInsert (s, x)
    }>
    y = SequenceAt (all, first)
}"""


def test_a_sequence_from_a_loop_is_no_tensor_to_compare_or_cut_at(engine, tmp_path):
    prepared = prepare(engine, save(tmp_path, SEQUENCE_FROM_A_LOOP), Sizes(), {}, 0)
    assert [value.name for group in prepared.computed_values() for value in group] == ["y"]
