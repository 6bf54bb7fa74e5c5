"""The `schedules` section: what the bot posts or is asked at set times."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from config import cron
from config.mistakes import Mistake
from config.schema.fields import Section, TimeZone

Id = Annotated[str, StringConstraints(strip_whitespace=True)]


class ScheduleSettings(Section):
    cron: Annotated[str, AfterValidator(cron.checked)]
    """When it runs: minute, hour, day, month and weekday, in quotes. `"0 9 * * 1-5"` is 09:00 on weekdays."""
    timezone: TimeZone | None = None
    """The time zone of `cron`. The default is that of the chat."""
    channel: str
    """The channel that posts it."""
    chat: Id
    """The id of the chat."""
    thread: Id = ""
    """The id of a thread in that chat."""
    text: str = ""
    """Markdown to post as it is."""
    prompt: str = ""
    """A question for the chat's agent, in place of `text`. Only the answer is posted."""

    def mistakes(self) -> Iterator[Mistake]:
        """Checks the rules that span several keys. The keys of the mistakes are relative to the schedule."""
        if bool(self.text.strip()) == bool(self.prompt.strip()):
            yield Mistake((), "set exactly one of `text` and `prompt`")
