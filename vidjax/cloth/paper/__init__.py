"""The cloth paper: its scenes, its grid of parameters and its file names."""
