"""Faults whose cause several GPU backends share."""
