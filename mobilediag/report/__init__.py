"""Results as text, JSON, HTML and CI formats, a file each."""
