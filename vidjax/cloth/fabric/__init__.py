"""Woven fabric: its material, its solver, the scenes that a person can film, and their videos.

Lengths are in sides of the swatch, times in units of sqrt(side / g), and forces in the swatch's
own weight. In those units a swatch of any size moves alike, so one model serves all sizes.
"""
