"""A fabric's bending stiffness, from a video of a swatch that is let go."""
