"""Woven swatches made in Blender, and how well vidjax measures them."""
