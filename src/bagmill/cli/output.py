"""Results go to standard output and progress to standard error. Users' text is never read as markup."""

import dataclasses
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_UNWRAPPED = 1000


def _console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, width=None if is_terminal else _UNWRAPPED, highlight=False)


def _text(value: object, style: str = "") -> "Text":
    from rich.text import Text

    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value)), style)


def say(text: str = "", style: str = "") -> None:
    _console().print(_text(text, style), soft_wrap=True)


def note(text: str, style: str = "dim") -> None:
    _console(stderr=True).print(_text(text, style), soft_wrap=True)


def complain(text: str) -> None:
    note(text, "red")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say_some(lines: Sequence[str], show: Callable[[str], None] = say, most: int = 10) -> None:
    for line in lines[:most]:
        show(f"  {line}")
    if len(lines) > most:
        show(f"  and {len(lines) - most:,} more")


def print_json(value: object) -> None:
    def plain(part: Any) -> Any:
        if not dataclasses.is_dataclass(part):
            return str(part)
        return {field.name: getattr(part, field.name) for field in dataclasses.fields(part) if field.repr}

    print(json.dumps(value, indent=2, default=plain))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The first column holds IDs, which are never cut; the others wrap in a narrow terminal."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for number, name in enumerate(columns):
        table.add_column(name, no_wrap=number == 0, overflow="fold")
    for row in rows:
        table.add_row(*(_text(_cell(value)) for value in row))
    console = _console()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "-" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    from rich import progress

    columns = [
        progress.TextColumn("{task.description:<24}", markup=False),
        progress.BarColumn(30),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    ]
    with progress.Progress(*columns, console=_console(stderr=True), disable=total == 0, redirect_stdout=False) as bars:
        task = bars.add_task(label, total=total)
        yield lambda amount: bars.advance(task, amount)
