"""The engine that is MNN's own ModuleBasic.out, on this machine or on an Android phone."""
