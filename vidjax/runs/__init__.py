"""The run folder: writing it, loading it, and predicting from it."""
