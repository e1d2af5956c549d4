"""This package's version, and where it lies."""

from pathlib import Path

__version__ = "0.1.0"
FOLDER = Path(__file__).parents[1]
