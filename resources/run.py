"""The store and the workers, held for the length of one Dagster run."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg
from pydantic import Field

from bagmill.errors import BagmillError
from bagmill.resources.project import ProjectResource
from bagmill.run import Options, Run, open_run


class RunResource(dg.ConfigurableResource[Run]):
    """Takes the store's lock, and starts workers when there is work for them."""

    project: dg.ResourceDependency[ProjectResource]
    retry: bool = Field(default=False, description="Convert failed captures again.")
    accept_loss: bool = Field(default=False, description="Publish although a capture in a dataset stopped converting.")
    unattended: bool = Field(default=False, description="Publish a dataset at most once per publish_every_s.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[Run]:
        def on_wait() -> None:
            if context.log:
                context.log.info("Waiting for another run to release the store.")

        try:
            with open_run(
                self.project.load, Options(self.retry, self.accept_loss, self.unattended), on_wait=on_wait
            ) as run:
                yield run
        except BagmillError as error:
            raise dg.Failure(str(error)) from None
