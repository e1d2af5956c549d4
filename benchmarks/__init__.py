"""Speed, as ratios to PyTorch and Keras in one run. `make bench` runs it."""
