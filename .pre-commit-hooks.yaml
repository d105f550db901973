- id: mobilediag
  name: mobilediag
  description: Check how MNN will lower the .onnx and .mnn files of a commit.
  entry: mobilediag scan
  language: python
  files: (?i)\.(onnx|mnn)$
  require_serial: true # one call, which scans in parallel itself
