""".mnn files, read as graphs with concrete shapes."""
