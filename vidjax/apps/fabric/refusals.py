"""Why a video gets no estimate."""


class Refusal(Exception):
    """A video that reads well, but that the run cannot answer for.

    `cause` is a word for programs, and `reason` a sentence for people.
    """

    def __init__(self, cause: str, reason: str) -> None:
        super().__init__(cause, reason)
        self.cause, self.reason = cause, reason
