"""A camera's pictures as several formats store them."""

from collections.abc import Iterable, Iterator

from bagmill.formats.selection import Member
from bagmill.media.picture import Picture
from bagmill.model.episode import CameraSpec


def pictures_and_final(member: Member, camera: CameraSpec) -> Iterator[Picture]:
    """Each step's picture, and then the picture after the last action, or else the last picture again."""
    for picture in member.pictures(camera):
        yield picture
    yield member.content.final_picture(camera.signal) or picture


def picture_files(pictures: Iterable[Picture], camera: CameraSpec) -> Iterator[bytes]:
    """A file for each picture: JPEG for colour, and 16-bit PNG for depth."""
    last, file, size = None, b"", (camera.width, camera.height)
    for picture in pictures:
        if picture is not last:
            last, file = picture, bytes(picture.depth_png(size) if camera.is_depth else picture.jpeg(size))
        yield file
