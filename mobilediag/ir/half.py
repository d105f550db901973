"""The limits of IEEE half precision, in which a phone stores tensors by default."""

HALF_MAX = 65504
HALF_OVERFLOW = 65520  # the smallest number that rounds to infinity
HALF_MAX_EXACT_INTEGER = 2048  # beyond it, only every second whole number exists
HALF_MIN_NORMAL = 2.0**-14  # below it digits go, and below 6e-8 all of them
HALF_MASK_FILL = 1e8  # from here a number stands for infinity, and the largest half does as well
HALF_UNDERFLOW = 2.0**-25  # the largest number that rounds to 0
