import re
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from cellwatch.notify.case import Case, Message
from tests.support.notifying import notification


@settings(max_examples=300)
@given(st.lists(st.sampled_from(["escalated", "acknowledged", "toggle", "deliver", "wait"]), max_size=25))
def test_whatever_is_shed_the_receiver_hears_a_whole_story_with_the_true_ending(steps):
    case, now, is_open, heard = Case(id="a"), datetime(2025, 1, 1, tzinfo=UTC), False, ""
    for offset, step in enumerate([*steps, *["deliver"] * len(steps)]):
        case.shed(now, timedelta(hours=1))
        if step == "wait":
            now += timedelta(minutes=40)
        elif step == "deliver":
            if case.queue:
                heard += case.next_message().event[0]
                case.mark_sent(now)
        elif step == "toggle" or is_open:
            event = step if step != "toggle" else "resolved" if is_open else "opened"
            is_open = event != "resolved"
            case.queue.append(Message(**dict(notification(event, "a", now)), offset=offset))
    assert re.fullmatch(r"(o[ea]*r)*" + ("o[ea]*" if is_open else ""), heard)
