"""`vidjax zeroshot`: a run from the names or descriptions of its classes alone."""
