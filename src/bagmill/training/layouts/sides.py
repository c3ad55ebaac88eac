"""The training folder and the held-out folder of a format, read as one set."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bagmill.model.episode import Array, CameraSpec
from bagmill.training.layouts.contract import EpisodeEntry, Reader


class BothSides:
    """The episodes are in the manifest's order, as in the formats that have one folder."""

    def __init__(self, training: Reader, held_out: Reader) -> None:
        self._readers = {"train": training, "valid": held_out}
        self.cameras, self.columns = training.cameras, training.columns
        rows = {
            row: episode
            for side in (training.description, held_out.description)
            for row, episode in zip(side.manifest_rows, side.episodes, strict=True)
        }
        self._on_side = [rows[row] for row in sorted(rows)]  # as each side numbers them
        episodes = [replace(episode, number=number) for number, episode in enumerate(self._on_side)]
        self.description = replace(training.description, episodes=episodes, side=None, manifest_rows=[])

    def numbers(self, episodes: Sequence[EpisodeEntry], columns: Sequence[str]) -> Iterator[dict[str, Array]]:
        # One pass over each side, since a file may hold many episodes.
        sides = {
            split: reader.numbers(
                [self._on_side[episode.number] for episode in episodes if episode.split == split], columns
            )
            for split, reader in self._readers.items()
        }
        for episode in episodes:
            yield next(sides[episode.split])

    def picture(self, episode: EpisodeEntry, camera: CameraSpec, step: int) -> Array:
        return self._readers[episode.split].picture(self._on_side[episode.number], camera, step)
