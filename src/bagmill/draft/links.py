"""Which streams lead which: a command is what another stream follows after a short lag."""

from itertools import permutations

from bagmill.draft.evidence import Following
from bagmill.draft.streams import Stream
from bagmill.draft.vocabulary import DERIVED, GRIPPER, MEASURED, SENT, are_opposite

_INSTANT_S = 0.012  # no servo follows sooner
RELAY_S = 0.03  # the longest that a node takes to pass a message on
_LATEST_S = 0.5  # stamps that are further apart come from two clocks
_LOOSE, CLOSE = 0.1, 0.03  # misfits: the most for a lag to mean anything, and the most for one or two columns to
_SENSORS = ("Imu", "MagneticField", "NavSatFix", "Range", "WrenchStamped")  # types that command nothing


class Links(dict[tuple[Stream, Stream], Following]):
    """By the stream that leads and the one that follows."""

    def leaders(self, stream: Stream) -> dict[Stream, Following]:
        return {first: fit for (first, second), fit in self.items() if second is stream}

    def followers(self, stream: Stream) -> dict[Stream, Following]:
        return {second: fit for (first, second), fit in self.items() if first is stream}


def links_of(streams: list[Stream]) -> Links:
    fits = {pair: fit for pair in permutations(streams, 2) if (fit := fit_of(*pair)) and _leads(*pair, fit)}
    links = Links()
    for pair, fit in sorted(fits.items(), key=lambda item: (item[1].is_weak, item[1].misfit)):
        if not (fit.is_weak and _is_chance(*pair, fit, links)):
            links[pair] = fit
    links = Links({pair: fit for pair, fit in links.items() if not _is_measured(*pair, fit, links)})
    return Links({pair: fit for pair, fit in links.items() if _is_mostly_followed(pair[0], links)})


def fit_of(first: Stream, second: Stream) -> Following | None:
    """How the second moves with the first or after it, if it does. A left arm may well move like a right one."""
    is_ruled_out = first.stated == "state" or second.stated == "command" or first.info.kind in _SENSORS
    is_ruled_out = is_ruled_out or are_opposite(first.text, second.text)
    if is_ruled_out or first.form != second.form or not (first.moves.any() and second.moves.any()):
        return None
    return fit if (fit := first.followed_by(second)) and fit.is_shown and fit.lag_s >= 0 else None


def _leads(first: Stream, second: Stream, fit: Following) -> bool:
    """Whether the second lags by more than a copy would, or else whether the names say that it is commanded."""
    if first.sounds_like_command and SENT.search(second.text):
        return False  # one command on its way through two topics
    # A copy waits for most of the first's period, and may take longer to reach the recorder.
    waits = 0.75 / (first.info.rate_hz or 1) if first.info.is_regular else 0
    late = (second.info.lag_s or 0) - first.info.lag_s if first.info.lag_s is not None else 0
    is_copy = fit.lag_s <= max(_INSTANT_S, waits) + late * (0 < late < _LATEST_S) or DERIVED.search(second.text)
    is_later = not is_copy and (fit.misfit < _LOOSE or first.size == 1)
    return is_later or (first.sounds_like_command and not second.sounds_like_command)


def _is_chance(first: Stream, second: Stream, fit: Following, better: Links) -> bool:
    """A weak fit counts only if no better one has given its columns a role, and it is close or is a gripper's."""
    spent = {
        c for led, known in better.followers(first).items() if led.size > 2 or second.size == 1 for c in known.votes
    }
    is_measured = better.leaders(first) or (MEASURED.search(first.text) and not first.sounds_like_command)
    is_gripper = all(GRIPPER.search(second.names[c] if second.names else second.text) for c in fit.votes.values())
    is_likely = fit.misfit <= CLOSE or is_gripper or better.leaders(second)
    return bool(is_measured or spent & fit.votes.keys() or not is_likely)


def _is_measured(first: Stream, second: Stream, fit: Following, links: Links) -> bool:
    """Whether the first follows a command itself, and only seems to lead a late copy of it, or another arm."""
    lags = [known.lag_s for known in links.leaders(first).values()]
    is_passed_on = max(lags, default=0) > RELAY_S >= fit.lag_s and not first.sounds_like_command
    # Two arms that work together move alike, but each fits its own command better.
    is_loose = not fit.is_as_close_as(min(known.misfit for pair, known in links.items() if second in pair))
    return bool(lags) and (is_passed_on or is_loose)


def _is_mostly_followed(stream: Stream, links: Links) -> bool:
    votes = {column for fit in links.followers(stream).values() for column in fit.votes}
    return stream.sounds_like_command or 2 * len(votes) > int(stream.moves.sum())
