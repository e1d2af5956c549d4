import sys

from vidjax.cli.main import main

sys.exit(main())
