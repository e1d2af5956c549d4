"""A line for each frame with its class, as Breakfast, 50 Salads and GTEA keep their labels."""

from vidjax.base.errors import UserError
from vidjax.data.formats import lengths, times
from vidjax.data.formats.label_file import LabelFile
from vidjax.data.formats.rows import Row, Table

_LEAST_FRAMES_A_RUN = 3  # on average. Lines that seldom repeat are something else.
_TOLERANCE = 0.02  # of a video's frames, by which the lines may be more or fewer


def read(file: LabelFile) -> Table | None:
    first = file.text.lstrip().partition("\n")[0]
    if len(first.split()) != 1 or "." in first or not file.namesake:
        return None
    video, labels = file.namesake, [line.strip() for line in file.text.strip().split("\n")]
    if len(labels) < _LEAST_FRAMES_A_RUN * len(list(times.runs(labels))):
        return None
    count = lengths.frame_count(file.search([video])(video)[0]) or len(labels)
    if abs(len(labels) - count) > 2 + _TOLERANCE * count:
        raise UserError(
            f"{file.path} has a label on each of {len(labels)} lines, but its video has {count} "
            "frames. The labels may have been made at another frame rate."
        )
    rows = [Row(a + 1, video, label, span=(a, b)) for label, a, b in times.runs(labels[:count])]
    return Table(
        file.origin, rows, "labels by frame", clock=times.Clock.FRAMES, is_one_of_many=True
    )
