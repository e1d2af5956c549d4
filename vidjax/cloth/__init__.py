"""Simulating and rendering cloth.

A `Simulator` gives a material and a `Scene` to one of the `solvers`, and their motion to the
`renderer`. There are three: `paper.film.Film`, `wild.shoot.Shoot` and `fabric.studio.Studio`.
"""
