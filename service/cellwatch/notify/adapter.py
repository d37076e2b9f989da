"""What the delivery loop needs from each kind of receiver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import Enum, auto

from cellwatch.notify.case import Case, Message, Sent


class Blame(Enum):
    RECEIVER = auto()
    """It is down, busy or misconfigured, and no other message would fare better."""
    MESSAGE = auto()
    """This message will never be accepted."""
    UNCLEAR = auto()
    """Either, as with a 400, which is also how many servers answer a wrong signature."""


class DeliveryError(Exception):
    """Its text is shown to users, so it never holds a URL, a header or anything that the receiver wrote."""

    def __init__(
        self, reason: str, blame: Blame, *, may_have_arrived: bool = False, retry_after: timedelta = timedelta(0)
    ) -> None:
        super().__init__(reason)
        self.blame = blame
        self.may_have_arrived = may_have_arrived
        self.retry_after = retry_after


class Adapter(ABC):
    """It makes one attempt and raises DeliveryError if that fails. The delivery loop owns every retry."""

    takes_acknowledgements = False
    repeat_every: timedelta | None = None
    """Set where the receiver forgets an incident that is not repeated."""
    repeat_resolved_for = timedelta(0)

    @abstractmethod
    def send(self, message: Message, earlier: Sequence[Sent], now: datetime) -> None: ...

    def repeat(self, cases: Sequence[Case], now: datetime) -> None:
        raise NotImplementedError

    def send_text(self, title: str, body: str) -> None:
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...
