"""What one receiver has been told about one incident, and what it is still owed. Pure: time is an argument."""

from datetime import datetime, timedelta

from pydantic import BaseModel

from cellwatch.incidents.incident import Notification

# Enough to end the alerts of an incident that opened, escalated and resolved, and then came back.
_SENT_KEPT = 4
_LONGEST_WAIT = timedelta(days=7)


class Message(Notification):
    offset: int
    """Its place in the outbox."""


class Sent(BaseModel):
    message: Message
    at: datetime


class Case(BaseModel):
    id: str
    queue: list[Message] = []
    sent: list[Sent] = []
    in_doubt: bool = False
    """An attempt was begun that may have arrived."""

    @property
    def is_open_there(self) -> bool:
        return bool(self.sent) and self.sent[-1].message.event != "resolved"

    @property
    def will_be_open(self) -> bool:
        """Whether the incident is open at the receiver once the queue is delivered."""
        return self.queue[-1].event != "resolved" if self.queue else self.is_open_there

    def next_message(self) -> Message:
        """To a receiver that has not heard of the incident, an escalation is its opening."""
        message = self.queue[0]
        if message.event == "escalated" and not self.is_open_there:
            return message.model_copy(update={"event": "opened"})
        return message

    def mark_sent(self, now: datetime) -> None:
        message = self.next_message()
        del self.queue[0]
        self.in_doubt = False
        if message.event != "acknowledged":
            self.sent = [*self.sent, Sent(message=message, at=now)][-_SENT_KEPT:]

    def give_up(self) -> Message:
        message = self.queue.pop(0)
        if message.event == "resolved":
            self.sent = []
        return message

    def shed(self, now: datetime, catch_up: timedelta) -> list[Message]:
        """Once a message has waited longer than `catch_up`, remove and return those that later ones make pointless."""
        if not self.queue or now - self.queue[0].at <= catch_up:
            return []
        ends = [index for index, message in enumerate(self.queue) if message.event == "resolved"]
        over, current = (self.queue[: ends[-1] + 1], self.queue[ends[-1] + 1 :]) if ends else ([], self.queue)
        kept = []
        if over and (self.is_open_there or self.in_doubt) and now - over[-1].at < _LONGEST_WAIT:
            kept.append(over[-1])
        elif over:
            self.sent, self.in_doubt = [], False
        news = [index for index, message in enumerate(current) if message.event != "acknowledged"]
        kept += current[news[-1] if news else 0 :]
        shed = [message for message in self.queue if message not in kept]
        self.queue = kept
        return shed
