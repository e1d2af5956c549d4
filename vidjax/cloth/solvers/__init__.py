"""The solvers. Each moves a batch of cloths from rest, and returns their particles over time."""
