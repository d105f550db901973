"""What decides whether a scan passes in CI: the configuration, ignores, the baseline and `fail-on`."""
