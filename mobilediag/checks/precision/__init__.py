"""Rules about values that the target's number formats can't hold."""
