"""Groups of backends and precisions, as the records of their faults name them."""

OPENCL = ("opencl-buffer", "opencl-image")
VULKAN = ("vulkan", "vulkan-buffer")
ANDROID_GPUS = OPENCL + VULKAN
IN_HALF = ("normal", "low")
