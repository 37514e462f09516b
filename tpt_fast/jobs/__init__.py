"""Long runs over many files."""
