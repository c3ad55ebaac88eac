"""`bagmill latency`."""

import os
from typing import Annotated, Any

import typer

from bagmill.cli.options import JsonOption, ProjectOption, WhereOption, open_mill
from bagmill.cli.output import note, print_json, print_table


def latency(
    new_id: Annotated[
        str | None, typer.Argument(metavar="ID", help="With --write, the new calibration's ID [default: latency-N].")
    ] = None,
    project: ProjectOption = None,
    robot: Annotated[str | None, typer.Option(help="Only this robot.")] = None,
    where: WhereOption = None,
    write: Annotated[bool, typer.Option("--write", help="Add the result to bagmill.yaml as a calibration.")] = False,
    json: JsonOption = False,
) -> None:
    """Measure how much later each camera is stamped than the joints."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its matrices are small, and threads would only wait

    if new_id is not None and not write:
        raise typer.BadParameter("an ID is only for --write. To choose a robot, use --robot.")
    rows = open_mill(project).latency(where, robot=robot, write=write if new_id is None else new_id).to_dicts()
    if json:
        print_json(rows)
    else:
        columns = ["robot", "camera", "calibration", "episodes", "latency", "uncertainty", "corrected", "remainder"]
        print_table(columns, map(_cells, rows))
    for row in rows:
        if row["reason"]:
            note(f"{row['robot']}, {row['camera']}: cannot tell, since {row['reason']}.")
    written = dict.fromkeys(f"{row['written_id']} for {row['robot']}" for row in rows if row["written_id"])
    if not rows:
        note("These episodes have no cameras.")
    elif written:
        note(f"Added the calibration {', '.join(written)} to bagmill.yaml. `bagmill run` rebuilds what it covers.", "")
    elif write:
        note("Nothing was written: no camera has a remainder larger than its uncertainty.", "")
    elif any(row["remainder_s"] and abs(row["remainder_s"]) > row["uncertainty_s"] for row in rows):
        note("`bagmill latency --write` corrects the remainder with a new calibration.")


def _cells(row: dict[str, Any]) -> list[object]:
    def milliseconds(name: str, form: str = "{:+d} ms") -> str | None:
        return None if row[name] is None else form.format(round(row[name] * 1000))

    return [
        *(row["robot"], row["camera"], row["calibration_id"], row["episodes"]),
        *(milliseconds("latency_s"), milliseconds("uncertainty_s", "±{} ms")),
        *(milliseconds("corrected_s"), milliseconds("remainder_s")),
    ]
