from testkit.rewrite_cases import X

CASES = {
    "drop-repeat": [("float[n,1,1] s, float[n,h,5] x", "t = Shape (x) a = Expand (s, t) y = Sub (a, x)")],
    "nearest-upsample": [("float[n,2,h,1,3,1] x", "y = Tile (x, [1,1,1,2,1,2])")],
    "pixel-shuffle": [
        ("float[n,3,2,2,h,5] x", "y = Transpose <perm = [0,1,4,2,5,3]> (x)"),
        ("float[n,3,h,2,5,2] x", "y = Transpose <perm = [0,1,3,5,2,4]> (x)"),
    ],
    "split-repeat": [(X, "y = Tile (x, [2,3,2])"), ("float[n,1,h,1,2] x", "y = Expand (x, [1,3,1,2,1])")],
    "split-transpose": [
        ("float[n,2,h,3,2] x", "y = Transpose <perm = [4,2,0,3,1]> (x)"),
        ("float[n,8,h,3] x", "y = DepthToSpace <blocksize = 2> (x)"),
    ],
    "split-slice": [
        ("float[2,n,3,h,4] x", "y = Slice (x, [0,1], [1,3], [1,4])"),
        ("float[2,n,3,h,4] x", "y = Slice (x, [1], [3], [4])"),
        ("float[2,n,3,h,4] x", "y = Slice (x, [-1], [-99], [2], [-1])"),
        ("float[2,n,3,h,4] x", "a = Slice (x, [-1], [99], [3]) y = Flatten <axis = 4> (a)"),
    ],
    "plain-slice": [(X, "y = Slice (x, [-9], [9], [1])")],
    "split-pad": [
        ("float[2,n,3,h,4] x", "y = Pad (x, [1,0,0,0,1,0,0,0,1,1])"),
        ("float[2,n,3,h,4] x", "y = Pad (x, [0,0,1,0,-1,0,1,0,0,1])"),
        ("float[n,2,h,4,4] x", 'y = Pad <mode = "reflect"> (x, [0,0,0,1,1,0,0,0,2,1])'),
        (X, "y = Pad <pads = [0,1,1,0,0,2], value = 1.5> (x)", 9),
        ("float[n,3] x, float v", "y = Pad (x, [0,-4,0,2], v)"),
        ("float[n,3] x, float v", "s = Slice (x, [3], [3], [1]) y = Pad (s, [0,1,0,1], v)"),
    ],
    "split-chain": [("float[n,2,h,3,4] x", "t = Slice (x, [0], [1], [2]) y = Transpose <perm = [4,2,0,3,1]> (t)")],
    "plain-blocks": [("float[n,h,2,4] x", "y = SpaceToDepth <blocksize = 2> (x)")],
    "positive-indices": [("float[n,5] x", "t = Transpose (x) y = GatherND (t, [-1])")],
    "slice-parts": [
        (X, "y, z = Split <axis = 2, num_outputs = 2> (x)", 18),
    ],
}
