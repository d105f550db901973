"""The parts of `chain`."""
