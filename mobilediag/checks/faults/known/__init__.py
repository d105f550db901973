"""The records, a file for each family of ops. `context.py` and `details.py` hold what their tests share."""
