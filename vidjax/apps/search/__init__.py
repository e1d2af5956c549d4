"""`vidjax search`: the moments most like an example or a description."""
