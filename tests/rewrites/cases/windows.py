from testkit.rewrite_cases import IMAGE, VOLUME

CASES = {
    "flat-convolution": [(VOLUME, "y = Conv <pads = [1,1,1,1,1,1], strides = [2,1,1]> (x, w[3,2,3,3,3])")],
    "explicit-padding": [
        (IMAGE, 'y = Conv <auto_pad = "SAME_LOWER"> (x, w[3,2,2,2], w[3])'),
        (IMAGE, "y = ConvTranspose <strides = [2,2], output_shape = [14,12]> (x, w[2,1,3,3])"),
    ],
    "plain-pool": [
        ("uint8[n,2,7,6] x", "y = MaxPool <kernel_shape = [3,3], pads = [1,1,1,1]> (x)", 12),
        (IMAGE, "y = MaxPool <kernel_shape = [2,2], dilations = [2,2], pads = [1,1,1,1]> (x)"),
        (IMAGE, "y = MaxPool <kernel_shape = [2,3], strides = [2,2], pads = [1,0,0,1], ceil_mode = 1> (x)"),
        (IMAGE, "y = AveragePool <kernel_shape = [2,2], dilations = [2,2], pads = [1,1,1,1]> (x)", 19),
        (VOLUME, "y = AveragePool <kernel_shape = [3,3,3], strides = [2,2,2], pads = [1,1,1,1,1,1]> (x)"),
        (VOLUME, "y = GlobalMaxPool (x)"),
        (VOLUME, "y = GlobalAveragePool (x)"),
    ],
    "sample-planes": [
        (f"{VOLUME}, float[n,2,3,2,3] grid", f'y = GridSample <mode = "{mode}"> (x, grid)', 20)
        for mode in ("linear", "nearest")
    ],
    "reflect-grid": [
        (f"{IMAGE}, float[n,4,4,2] grid", 'y = GridSample <padding_mode = "reflection"> (x, grid)', 16),
    ],
}
