"""Simulating and rendering cloth."""
