"""The command line. Each command's flags are read off its stage's fields."""

import argparse
import os
import sys
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args, get_origin

from engine.errors import TracemillError
from tracemill.commands import COMMANDS

if TYPE_CHECKING:
    from tracemill.stages.base import Stage


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main() -> NoReturn:
    # Arrow and NumPy would each start a thread per core, which spin while they are imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.exit(execute(sys.argv[1:]))


def execute(arguments: list[str]) -> int:
    values = vars(_parser(arguments).parse_args(arguments))
    stage, as_json = values.pop("stage"), values.pop("json", False)
    try:
        summary = stage.parse(values).run()
        print(summary.model_dump_json(indent=2) if as_json else summary, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except (TracemillError, OSError) as error:
        print(f"tracemill: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("tracemill: Interrupted. Run the same command again to resume.", file=sys.stderr)
        return 130
    return 0 if summary.ok else 1


def _parser(arguments: list[str]) -> Parser:
    from tracemill import __doc__ as about

    parser = Parser(prog="tracemill", description=about.partition("\n")[0] if about else None)
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version"
    )
    top = parser.add_subparsers(required=True, metavar="COMMAND")
    tasks = top.add_parser("tasks", help="inject, import, generate or verify tasks")
    groups = {"": top, "tasks": tasks.add_subparsers(required=True, metavar="COMMAND")}
    for name, command in COMMANDS.items():
        group, _, word = name.rpartition(" ")
        own = groups[group].add_parser(
            word,
            help=command.purpose,
            description=f"{command.purpose[0].upper()}{command.purpose[1:]}.",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if arguments[: len(name.split())] == name.split():
            _add_fields(own, command.stage())
    return parser


def _add_fields(parser: argparse.ArgumentParser, stage: "type[Stage[Any]]") -> None:
    parser.set_defaults(stage=stage)
    for name, field in stage.model_fields.items():
        about = field.description or ""
        if name == stage.reads:
            many: dict[str, Any] = {"nargs": "+"} if get_origin(field.annotation) is list else {}
            parser.add_argument(name, metavar=name.upper(), help=about, **many)
            continue
        options: dict[str, Any] = {"required": field.is_required()}
        inner = (field.annotation, *get_args(field.annotation))
        if field.annotation is bool:
            options["action"] = "store_true"
        else:
            inner += tuple(each for kind in inner for each in get_args(kind))
            choices = [c for kind in inner if get_origin(kind) is Literal for c in get_args(kind)]
            options["metavar"] = "|".join(dict.fromkeys(choices)) or name.rpartition("_")[2].upper()
            if any(get_origin(kind) is list for kind in inner):
                options["action"] = "append"
            elif not field.is_required() and field.default is not None:
                about += f" (default: {field.default})"
        parser.add_argument(f"--{name.replace('_', '-')}", help=about.replace("%", "%%"), **options)
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(f"tracemill {version('tracemill')}")
        parser.exit()
