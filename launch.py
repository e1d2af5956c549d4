"""Trains one experiment: python launch.py --config configs/NAME.py[:PRESET] [--config.KEY=VALUE]"""

import sys

from vidjax.cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    sys.exit(main())
