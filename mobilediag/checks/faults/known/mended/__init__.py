"""Faults found by reading what MNN changed from release to release. Most are mended by now; some never were."""
