"""Cloth videos in which all but the laws of motion is drawn at random."""
