"""Fast extraction of frozen features, and their cache."""
