"""What a run did, put together from the results of its steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bagmill.catalog.build import Catalog
from bagmill.catalog.summary import CatalogSummary
from bagmill.convert.captures import Converted
from bagmill.ingest.captures import Ingested
from bagmill.publish.export import Export
from bagmill.publish.outcomes import DatasetOutcome, outcome_of, withheld_calibrations
from bagmill.publish.upload import Uploaded


@dataclass(frozen=True, kw_only=True)
class Report(CatalogSummary):
    archived: int = 0
    converted: int = 0
    aligned: int = 0
    frames_encoded: int = 0
    results_written: int = 0  # by the formats
    failures: dict[str, str] = field(default_factory=dict)  # in this run: the reason, by robot and name
    waiting: list[str] = field(default_factory=list)
    unreachable: dict[str, str] = field(default_factory=dict)  # by robot
    absent: dict[str, str] = field(default_factory=dict)  # archived in place, and changed or gone
    gone: dict[str, str] = field(default_factory=dict)  # archived, and no longer in their source: the name, by ID
    refused_workers: dict[str, str] = field(default_factory=dict)  # by address
    datasets: dict[str, DatasetOutcome] = field(default_factory=dict)
    uploads: dict[str, str] = field(default_factory=dict)  # by dataset, the URL of its newest version
    upload_failures: dict[str, str] = field(default_factory=dict)  # by a version's URL
    try_again: bool = False  # something failed that may work later

    @property
    def ok(self) -> bool:
        return (
            not self.failures
            and not self.upload_failures
            and all(outcome.status != "failed" for outcome in self.datasets.values())
        )


def make_report(
    ingested: Ingested,
    converted: Converted,
    catalog: Catalog,
    summary: CatalogSummary,
    exports: Sequence[Export],
    uploaded: Uploaded,
    refused_workers: Mapping[str, str],
) -> Report:
    credentials = dict(summary.credentials)
    for export in exports:
        credentials |= withheld_calibrations(export.plan.latest)
    steps: list[Ingested | Converted | Export] = [ingested, converted, *exports]
    return Report(
        **vars(replace(summary, credentials=credentials)),
        archived=ingested.archived,
        converted=converted.converted,
        aligned=converted.aligned,
        frames_encoded=converted.frames_encoded,
        results_written=sum(export.results_written for export in exports),
        failures=first_failures(*(step.failures for step in steps)),
        waiting=list(ingested.waiting),
        unreachable=dict(ingested.unreachable),
        absent=dict(ingested.lost),
        gone=dict(ingested.gone),
        refused_workers=dict(refused_workers),
        datasets={export.plan.name: outcome_of(export, catalog, ingested.gone) for export in exports},
        uploads=uploaded.newest,
        upload_failures=uploaded.failures,
        # What mends an upload happens in the bucket, where the sensor does not look.
        try_again=any(step.try_again for step in steps) or bool(uploaded.failures),
    )


def first_failures(*steps: Mapping[str, str]) -> dict[str, str]:
    """Each capture's reason from the first step that it failed in."""
    failures: dict[str, str] = {}
    for step in steps:
        failures |= {name: reason for name, reason in step.items() if name not in failures}
    return failures
