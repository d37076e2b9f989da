"""What operators do."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from cellwatch.incidents.incident import Verdict
from cellwatch.maintenance import Window


class Acknowledge(BaseModel):
    action: Literal["acknowledge"] = "acknowledge"
    incident: str


class Judge(BaseModel):
    """Whichever of the two is left out stays as it was."""

    action: Literal["verdict"] = "verdict"
    incident: str
    verdict: Verdict | None = None
    cause: str | None = None


class AcceptNormal(BaseModel):
    action: Literal["accept_normal"] = "accept_normal"
    cells: list[str]


class SetWindow(BaseModel):
    action: Literal["set_window"] = "set_window"
    window: Window


class DeleteWindow(BaseModel):
    action: Literal["delete_window"] = "delete_window"
    window: Window


Action = Annotated[Acknowledge | Judge | AcceptNormal | SetWindow | DeleteWindow, Field(discriminator="action")]


class Deed(BaseModel):
    """An action with who took it and when: an entry of the audit trail."""

    type: Literal["deed"] = "deed"
    at: datetime
    by: str
    what: Action
