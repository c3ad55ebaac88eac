"""A camera's pictures as several formats store them."""

from collections.abc import Iterable, Iterator

from bagmill.episode import View
from bagmill.formats.selection import Member
from bagmill.media.picture import Picture


def flat_name(view: View) -> str:
    """For formats that keep colour and depth side by side."""
    return f"{view.name}_depth" if view.is_depth else view.name


def pictures_and_final(member: Member, view: View) -> Iterator[Picture]:
    """One more than there are steps: the one after the last action, or else the last again."""
    for picture in member.content.pictures(view.source):
        yield picture
    yield member.content.final_picture(view.source) or picture


def picture_files(pictures: Iterable[Picture], view: View) -> Iterator[bytes]:
    """A file for each: JPEG for colour, and 16-bit PNG for depth."""
    last, file, size = None, b"", (view.width, view.height)
    for picture in pictures:
        if picture is not last:
            last, file = picture, picture.depth_png(size) if view.is_depth else bytes(picture.jpeg(size))
        yield file
