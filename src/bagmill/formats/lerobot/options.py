"""The options of `lerobot` in a dataset's `formats`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bagmill.formats.options import FormatOptions, only_with
from bagmill.media.encoders import Copies, Encoder
from bagmill.validation import Settings, Text, as_list, wrong


class VideoOptions(Settings, frozen=True):
    codec: Literal["h264", "av1", "copy"] | None = None
    quality: Annotated[int, Field(ge=1, le=63)] | None = None  # the codec's own scale, on which less is finer
    gop: Annotated[int, Field(ge=1, le=600)] | None = None
    range: Literal["full", "limited"] | None = None

    @model_validator(mode="after")
    def _is_on_the_scale(self) -> Self:
        if self.codec != "av1" and (self.quality or 0) > 51:
            raise wrong(f"found {self.quality}, but H.264 goes from 1, the finest, to 51. Give less.", "quality")
        if self.codec == "av1" and self.range == "full":
            raise wrong("lerobot shows AV1 of full range in wrong colours. Remove `range`.", "range")
        return self


class OpenpiOptions(Settings, frozen=True):
    """How openpi's config makes chunks of actions, which its statistics must be of."""

    horizon: Annotated[int, Field(ge=1, le=1000)] = 50
    relative: Annotated[tuple[Text, ...], BeforeValidator(as_list)] = ()


def _license(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9.+-]{0,63}", name := name.strip().lower()):
        raise wrong(f"found {name!r:.80}, but expected the hub's name for a licence, such as mit or cc-by-4.0.")
    return name


class LerobotOptions(FormatOptions, frozen=True):
    video: VideoOptions = VideoOptions()
    version: Literal["v3.0", "v2.1"] = "v3.0"
    pack: bool = False
    dtypes: Literal["floats", "source", "float32"] = "floats"
    openpi: OpenpiOptions = OpenpiOptions()
    license: Annotated[Text, AfterValidator(_license)] | None = None
    robot_type: Text | None = None

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.version != "v3.0" and (self.pack or self.depth):
            raise only_with("version: v3.0", "pack" if self.pack else "depth")
        if self.version != "v2.1" and self.openpi != OpenpiOptions():
            raise only_with("version: v2.1", "openpi")
        return self

    @property
    def holds_depth(self) -> bool:
        """Only when asked, since LeRobot's policies take depth for a camera."""
        return bool(self.depth)

    @property
    def keeps_dtypes(self) -> bool:
        return self.dtypes != "float32"

    @property
    def encoder(self) -> Encoder:
        """Whoever says how to encode wants every video encoded, but for `codec: copy`."""
        video = self.video
        copies: Copies = "all" if video.codec == "copy" else "lerobot" if video == VideoOptions() else "none"
        codec = "av1" if video.codec == "av1" else "h264"
        return Encoder(codec, video.quality, video.gop or Encoder.gop, video.range != "limited", copies)
