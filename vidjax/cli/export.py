"""The command `export`."""

import logging
from argparse import Namespace

import vidjax
from vidjax.cli.running import Result, start_jax

log = logging.getLogger(__name__)


def export(args: Namespace) -> Result:
    """Prints the script alone on standard output, so that it can be sent to a file."""
    start_jax()
    found = vidjax.export(args.run, args.out, example=args.example, overwrite=args.overwrite)
    log.info("Wrote %s.", " and ".join(found["files"].values()))
    log.info("ONNX Runtime and JAX differ by at most %.1g.", found["difference"])
    return Result(found, found["script"].rstrip())
