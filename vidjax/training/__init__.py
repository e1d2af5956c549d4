"""The one training loop, and what feeds and repeats it."""
