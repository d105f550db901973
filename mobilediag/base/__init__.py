"""What every layer shares: files, limits, phrases, progress and the rules' pages."""
