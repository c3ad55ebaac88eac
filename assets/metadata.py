"""How results are shown in Dagster's UI."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import dagster as dg

# mypy wants the type's parameter, which Dagster does not accept on an asset with checks.
if TYPE_CHECKING:
    Materialized = dg.MaterializeResult[None]
else:
    Materialized = dg.MaterializeResult

_MOST_ROWS = 200


def table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue | str:
    """A table, not Markdown, so that users' text stays text."""
    return dg.MetadataValue.table([dg.TableRecord(dict(row)) for row in rows[:_MOST_ROWS]]) if rows else "none"


def check(asset: dg.AssetKey, name: str, problems: Mapping[str, str], *, warns: bool) -> dg.AssetCheckResult:
    rows = [{"name": subject, "problem": problem} for subject, problem in problems.items()]
    metadata: dict[str, Any] = {"count": len(rows), "problems": table(rows)}
    severity = dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR
    return dg.AssetCheckResult(asset_key=asset, check_name=name, passed=not rows, severity=severity, metadata=metadata)
