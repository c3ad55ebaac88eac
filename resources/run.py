"""The resource that gives a project's assets their `Run`: the store's lock, and the workers."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

import dagster as dg
from pydantic import Field

from bagmill.errors import BagmillError
from bagmill.project.load import load_project
from bagmill.run import Options, Run, open_run


class RunHolder:
    """Opens the run at the first asset that needs it, so that a user's own assets do not wait for the lock."""

    def __init__(self, open_run: Callable[[], AbstractContextManager[Run]]) -> None:
        self._open, self._stack = open_run, ExitStack()
        self._run: Run | None = None

    def run(self) -> Run:
        try:
            self._run = self._run or self._stack.enter_context(self._open())
        except BagmillError as error:
            raise dg.Failure(str(error)) from None
        return self._run

    def close(self) -> None:
        """The last asset calls this, so that a training step after it does not hold up ingestion."""
        self._run = None
        self._stack.close()


class RunResource(dg.ConfigurableResource[RunHolder]):
    """A bagmill project. Its file is read inside each run."""

    project: str = Field(description="The folder of bagmill.yaml.")
    retry: bool = Field(default=False, description="Convert failed captures again.")
    accept_loss: bool = Field(default=False, description="Publish although a capture in a dataset stopped converting.")
    unattended: bool = Field(default=False, description="Publish a dataset at most once per publish_every_s.")

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[RunHolder]:
        def on_wait() -> None:
            if context.log:
                context.log.info("Waiting for another run to release the store.")

        options = Options(self.retry, self.accept_loss, self.unattended)
        holder = RunHolder(partial(open_run, partial(load_project, self.project), options, on_wait=on_wait))
        try:
            yield holder
        finally:
            holder.close()


def holder_of(context: dg.AssetExecutionContext, resource: str) -> RunHolder:
    holder: RunHolder = getattr(context.resources, resource)
    return holder
