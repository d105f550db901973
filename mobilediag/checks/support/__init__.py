"""Rules about what MNN can't convert, load or be asked about."""
