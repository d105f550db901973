HIGH = "a = Reshape (x, [0,2,2,1,2,1,2,1,2,2])"


def high(nodes):
    return "float[n,64] x", f"{HIGH} {nodes} y = Flatten (b)"


CASES = {
    "lower-rank": [
        high("b = Tanh (a)"),
        high("b = Mul (a, w[2,1,2,1,2,1])"),
        high("b = Tile (a, [1,2,1,1,1,1,1,1,1,3])"),
        high("b = MatMul (a, a)"),
        (*high("b = ReduceSum (a, [1,4])"), 13, 17),
        high("b = Softmax <axis = 4> (a)"),
        high("b = Transpose <perm = [0,9,2,3,1,5,6,7,8,4]> (a)"),
        high("b = Slice (a, [1], [2], [4])"),
        high("b = Pad (a, [0,0,1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,1,0,0])"),
        high("b = Concat <axis = 2> (a, a)"),
        high("b = Gather <axis = 4> (a, [1,0,1])"),
        high("b, c = Split <axis = 1> (a)"),
    ],
}
