"""How every command takes quoted benchdnn lines, and how it ends when something goes wrong."""

import os
import re
import signal
import sys
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand

from tvmdnn.errors import Error, InvalidArgument
from tvmdnn.formats.drivers import DRIVERS

FAILED, BAD_INPUT, CLOSED_PIPE = 1, 2, 128 + signal.SIGPIPE

# Several words, unless they are the value of an option that takes free text; or a lone include.
_LINE = re.compile(r"(?!--(only|skip|output|name)=)--\S+\s+\S|--batch=")


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = [own for own in self.params if own.param_type_name == "option"]
        take_values = {name for own in options if not getattr(own, "is_flag", False) for name in own.opts}
        marked, rest = [], iter(args)
        for argument in rest:
            if argument.startswith("--") and argument[2:] in DRIVERS:
                ctx.fail(f"quote a benchdnn line as one argument, as in '{argument} OPTIONS SHAPE'")
            # The parser takes whatever starts with a dash for an option, and the reader skips a space.
            marked.append(f" {argument}" if _LINE.match(argument) else argument)
            if argument in take_values and (value := next(rest, None)) is not None:
                marked.append(value)
        return super().parse_args(ctx, marked)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Python flushes once more as it exits, and would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(CLOSED_PIPE) from None
        except InvalidArgument as error:
            _stop(error, BAD_INPUT)
        except (Error, OSError) as error:
            _stop(error, FAILED)
        except MemoryError:
            _stop("out of memory", FAILED)


def _stop(reason: object, code: int) -> NoReturn:
    typer.echo(f"tvmdnn: error: {reason}", err=True)
    raise typer.Exit(code)
