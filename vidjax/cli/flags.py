"""The commands' flags. Nothing heavy is imported here, so that --help answers at once."""

import argparse
import csv
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import vidjax
from vidjax.base import plugins

_OVERRIDES = "Any config key can be set with --config.KEY=VALUE."
_SEVERAL = "a run; several are averaged if their classes are the same, and else put side by side"

# The commands as --help lists them.
_GROUPS = {
    "prepare data": ["inspect", "keyframes", "build", "prepare"],
    "make a model": ["train", "zeroshot", "sweep"],
    "judge a model": ["evaluate", "compare", "explain"],
    "use a model": ["predict", "annotate", "watch", "summarize", "search", "export"],
    "work with cloth and garments": ["match", "simulate", "garments"],
    "manage features, weights and the cache": ["features", "download", "cache"],
}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    args, rest = parser.parse_known_args(argv)
    args.overrides = {}
    while rest:
        flag = rest.pop(0)
        if not (flag.startswith("--config.") and "config" in args):
            # An address may hold a password.
            parser.error(f"unrecognized argument: {'an address' if '://' in flag else flag}")
        key, equals, value = flag.removeprefix("--config.").partition("=")
        if not equals and (not rest or rest[0].startswith("--")):
            parser.error(f"{flag} needs a value, as in {flag}=VALUE")
        args.overrides[key] = value if equals else rest.pop(0)
    return args


def _names(text: str) -> list[str]:
    return [name for name in next(csv.reader([text], skipinitialspace=True), []) if name]


def _optional(
    sub: argparse.ArgumentParser, *flags: tuple[str, Callable[[str], object], str]
) -> None:
    """Adds flags whose defaults are left to the code that takes them."""
    for flag, kind, meaning in flags:
        sub.add_argument(f"--{flag}", type=kind, default=argparse.SUPPRESS, help=meaning)


def _swatch(sub: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = sub.add_argument_group("with the run `fabric`")
    group.add_argument(
        "--size", metavar="METRES", type=_metres, help="the square swatch's side, from 0.2 to 0.5"
    )
    group.add_argument(
        "--weight", metavar="GSM", type=float, help="in g/m^2, for the bending stiffness in N m"
    )
    return group


def _metres(text: str) -> float:
    match = re.fullmatch(r"(\d*[.,]?\d+) ?(m|cm|mm)?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"write a length such as 0.3 or 30cm, not {text!r}")
    return float(match[1].replace(",", ".")) / {"cm": 100, "mm": 1000}.get(match[2], 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "vidjax",
        usage="vidjax COMMAND [--json] ...",
        epilog="`vidjax COMMAND --help` describes a command's arguments.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=vidjax.__version__)
    commands = parser.add_subparsers(
        prog="vidjax", dest="command", required=True, metavar="COMMAND", help=argparse.SUPPRESS
    )

    def command(name: str, job: str, config: str | None = None) -> argparse.ArgumentParser:
        """Adds a command. `config` is its default config: "" for one that must be given."""
        sub = commands.add_parser(name, description=job, allow_abbrev=False)
        sub.add_argument("--json", action="store_true", help="print one JSON document")
        if config is not None:
            sub.epilog = _OVERRIDES
            sub.add_argument(
                "--config",
                metavar="NAME[:PRESET]",
                required=not config and name != "train",
                default=config or None,
                help=f"a Python file, or one of: {', '.join(plugins.bundled('configs'))}",
            )
        return sub

    def app(name: str, job: str, run: str | None = None) -> argparse.ArgumentParser:
        """Adds a command that applies a run to one video. `run` says what kind of run."""
        sub = command(name, job)
        several = run is _SEVERAL
        sub.add_argument(
            "runs" if several else "run", metavar="RUN", nargs="+" if several else None, help=run
        )
        sub.add_argument("video", metavar="VIDEO", type=Path)
        sub.add_argument("--out", metavar="DIR", required=True, type=Path)
        return sub

    sub = command("train", "build the data, train, evaluate and write a report", config="")
    sub.add_argument("--workdir", metavar="DIR", help="the run folder (default: one under runs/)")
    sub.add_argument(
        "--continue",
        dest="parent",
        metavar="RUN",
        type=Path,
        help="train a finished run on, up to --config.train.epochs; it gives the config",
    )
    sub.add_argument("--split-like", metavar="RUN", help=argparse.SUPPRESS)  # for sweeps

    sub = command("build", "package a data set as self-contained TFDS records", config="")
    sub.add_argument("--out", metavar="DIR", required=True, type=Path)

    sub = command("sweep", "run many trials, and compare them in one table", config="")
    sub.add_argument("--workdir", metavar="DIR", required=True, type=Path)

    sub = command("prepare", "put configs' generated data and features in the cache")
    sub.add_argument(
        "configs", metavar="CONFIG", nargs="+", help="NAME[:PRESET], a Python file or a config.json"
    )

    sub = command("evaluate", "score a run on its test split or on other labelled data")
    sub.add_argument("runs", metavar="RUN", nargs="+", help=_SEVERAL)
    sub.add_argument("--data", metavar="PATH", help="class folders, a label table or records")
    sub.add_argument(
        "--rename",
        metavar="OLD=NEW,...",
        type=_names,
        default=[],
        help="rename or merge its classes",
    )
    sub.add_argument(
        "--drop", metavar="A,B", type=_names, default=[], help="leave these classes out"
    )
    sub.add_argument("--out", metavar="FILE.csv", type=Path, help="write every prediction here")
    sub.add_argument(
        "--checkpoint",
        metavar="EPOCH",
        default="best",
        help="an epoch that train.keep_every kept, or `all` for a curve, which --out may draw",
    )

    sub = command("compare", "say which run is better, and whether the difference is real")
    sub.add_argument("runs", metavar="RUN", nargs="+", help="finished runs; at least two")
    sub.add_argument("--data", metavar="PATH", help="score them on this, not on their test splits")
    sub.add_argument(
        "--out", metavar="DIR", type=Path, help="write a page, and the clips they disagree on"
    )

    sub = command("predict", "give the label, tags or number of videos, stills or folders of them")
    sub.add_argument("run", metavar="RUN", help=_SEVERAL)
    sub.add_argument("files", metavar="FILE", nargs="+")
    _swatch(sub).add_argument(
        "--combine", action="store_true", help="all the videos show one fabric: give one estimate"
    )

    sub = command("inspect", "check a data set and show what the model will see", config="folder")
    sub.add_argument("path", metavar="PATH")
    sub.add_argument(
        "--out",
        metavar="FILE.png",
        type=Path,
        default=Path("vidjax-inspect.png"),
        help="the contact sheet (default: %(default)s)",
    )

    sub = command("simulate", "render one cloth video")
    sub.add_argument(
        "--scene", required=True, help="freefall, collision or aerodynamic; or ball or curtain"
    )
    sub.add_argument(
        "--stiffness",
        required=True,
        type=float,
        help="from 0.01 to 1; with --wild, 30 to 7290 m^2/s^2; with --fabric, a length in cm",
    )
    sub.add_argument("--out", metavar="FILE", required=True, type=Path)
    either = sub.add_mutually_exclusive_group()
    either.add_argument(
        "--wild",
        action="store_true",
        help="a video like cloth_wild's, with all else drawn from --seed; takes --mesh and --size",
    )
    either.add_argument(
        "--fabric",
        action="store_true",
        help="likewise, a 30 cm swatch with that bending length, as a ball or a curtain scene",
    )
    _optional(
        sub,
        ("mass", float, "of one particle (default: 10)"),
        ("damping", float, "share of velocity lost in a step (default: 0.0025)"),
        ("time-step", float, "in seconds (default: 0.02)"),
        ("iterations", int, "of the solver in a step (default: 20)"),
        ("mesh", int, "particles a side (default: 24; --wild: 16; --fabric: 25)"),
        ("size", int, "pixels a side (default: 224)"),
        ("frames", int, "one for each step, played at 32 a second (default: 960)"),
        ("seed", int, "for the cloth's first creases (default: 0)"),
    )

    sub = command("match", "measure a fabric's bending stiffness from a video, and simulate it")
    sub.add_argument("run", metavar="RUN", help="fabric, which is bundled; or a run of cloth_wild")
    sub.add_argument(
        "videos", metavar="VIDEO", nargs="+", help="a swatch that is let go; several are combined"
    )
    sub.add_argument("--out", metavar="DIR", required=True, type=Path)
    _swatch(sub)

    labelling: list[tuple[str, Callable[[str], object], str]] = [
        ("window", float, "seconds in a window (default: 3/8 of a training clip)"),
        ("threshold", float, "less confidence is unknown (default: from validation, at most 0.5)"),
        ("categories", Path, "a table of class,category, for advertising cue points"),
        ("spacing", float, "the least seconds between cue points (default: 60)"),
    ]
    _optional(
        app("annotate", "label a long video over time", run=_SEVERAL),
        ("step", float, "seconds from one window to the next (default: 0.1 to 1, by --window)"),
        *labelling,
        ("truth", Path, "a table of the video's true segments, to score against"),
        ("background", str, "the label of the time that --truth leaves out (default: the run's)"),
        ("columns", _names, "what the columns of --truth mean, as in data.columns"),
    )

    sub = command("watch", "label live video, with a line about once a second")
    sub.add_argument("run", metavar="RUN")
    sub.add_argument(
        "source",
        metavar="SOURCE",
        help="camera:0, camera:NAME, an rtsp:// or http:// address, a pipe, a file, or -",
    )
    sub.add_argument("--out", metavar="DIR", type=Path, help="log the events here")
    _optional(
        sub,
        ("classes", _names, "save a clip in --out round each event of these classes"),
        ("step", float, "seconds from one label to the next (default: 1)"),
        *labelling,
        ("give-up", float, "stop if a break lasts so many seconds (default: never)"),
    )

    sub = app("explain", "show where and when a run looked")
    sub.add_argument("--label", metavar="CLASS", help="explain this class, not the likeliest")

    sub = app("summarize", "label every shot, and make a storyboard and a highlight reel")
    either = sub.add_mutually_exclusive_group()
    for flag, meaning in [
        ("--classes", "put shots of these classes in the reel (default: all)"),
        ("--sequence", "put in shots that follow in this order, as in bowling,batting,boundary"),
    ]:
        either.add_argument(flag, metavar="A,B", type=_names, default=(), help=meaning)
    sub.add_argument(
        "--length", type=float, default=180, help="the reel's most seconds (default: %(default)s)"
    )

    sub = command("zeroshot", "make a run from names or descriptions alone", config="zeroshot")
    sub.add_argument(
        "--classes",
        metavar="A,B",
        help='names, as "run,walk"; descriptions, as "fall: a man trips, and falls; walk: a man '
        'walks"; a file of either; or a folder of labelled data',
    )
    sub.add_argument("--workdir", metavar="DIR", help="the run folder (default: one under runs/)")

    sub = command("search", "find the moments most like a description or an example")
    sub.add_argument("run", metavar="RUN")
    sub.add_argument("paths", metavar="PATH", nargs="+", help="videos, or folders of them")
    either = sub.add_mutually_exclusive_group(required=True)
    either.add_argument("--text", metavar="WORDS", help="what to look for")
    either.add_argument("--like", metavar="VIDEO", help="a video or a still to look for")
    sub.add_argument(
        "--between", metavar=("START", "END"), nargs=2, help="use only this part of --like"
    )
    sub.add_argument("--top", type=int, default=10, help="how many moments (default: %(default)s)")
    sub.add_argument("--window", type=float, help="seconds seen at once (default: from the run)")
    sub.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        default=Path("vidjax-search"),
        help="for the page and the table (default: %(default)s)",
    )

    sub = command("keyframes", "export a still of every shot, with a table for their labels")
    sub.add_argument("videos", metavar="VIDEO", nargs="+", type=Path)
    sub.add_argument("--run", metavar="RUN", help="fill in the table with this run's labels")
    sub.add_argument("--out", metavar="DIR", required=True, type=Path)

    sub = command("garments", "find the garments that customers look at in CCTV", config="garments")
    sub.add_argument("videos", metavar="VIDEO", nargs="+", type=Path, help="from a fixed camera")
    sub.add_argument("--out", metavar="DIR", required=True, type=Path)
    sub.add_argument("--truth", metavar="FILE.json", type=Path, help="COCO boxes to score against")

    sub = command("features", "export a video's features and their times")
    sub.add_argument("video", metavar="VIDEO")
    sub.add_argument("--out", metavar="FILE.npz", required=True, type=Path)
    sub.add_argument("--backbone", default="resnet50", help="default: %(default)s")
    sub.add_argument(
        "--weights", default="imagenet", help="imagenet, random, a hub id, a checkpoint or a run"
    )
    sub.add_argument("--num-frames", type=int, help="spread over the video (default: all)")
    sub.add_argument("--stride", type=int, help="take every so many frames from the start")

    sub = command("export", "write a run as an ONNX file, and print a script that uses it")
    sub.add_argument("run", metavar="RUN")
    sub.add_argument("--out", metavar="FILE.onnx", required=True, type=Path)
    sub.add_argument(
        "--example", metavar="VIDEO", type=Path, help="check on this too, and save its inputs"
    )

    sub = command("download", "fetch backbones' weights, for use without a network")
    sub.add_argument("backbones", metavar="BACKBONE", nargs="+", help="or detr, for garments")
    sub.add_argument("--out", metavar="DIR", type=Path, help="also copy them here")

    sub = command("cache", "show the cache's size, or clear it")
    sub.add_argument("--clear", action="store_true")

    for sub in commands.choices.values():
        if "--out" in sub.format_usage() or sub is commands.choices["sweep"]:
            sub.add_argument(
                "--overwrite",
                action="store_true",
                help="also replace files that vidjax did not write, or that were changed since",
            )
    parser.description = _overview(commands.choices)
    return parser


def _overview(commands: Mapping[str, argparse.ArgumentParser]) -> str:
    """Returns each command with its job, under the heading of its group."""
    lines = [str(vidjax.__doc__)]
    for heading, names in _GROUPS.items():
        lines.append(f"\n{heading}:")
        lines += [f"  {n:<11}{commands[n].description}" for n in names if n in commands]
    return "\n".join(lines)
