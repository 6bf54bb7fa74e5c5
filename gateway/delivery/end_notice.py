"""The short message that tells a person that a long reply has ended."""

import time
from dataclasses import replace

from config.language import tr
from gateway.job import Notice, Post

LONG_S = 60.0
JUST_SENT_S = 10.0


def end_notice(post: Post, *, messages: int, sent_at: float) -> Notice | None:
    """An edit notifies nobody, so a long reply is followed by a message that does.

    The reply has this many `messages`, and the newest was made at `sent_at` on the monotonic clock.
    """
    took_s = (post.answered_at or 0) - (post.started_at or 0)
    if took_s <= LONG_S or not (post.from_chat and messages) or post.outcome not in ("answered", "failed"):
        return None
    # In a shared chat only a reply's first message refers to the question.
    if time.monotonic() - sent_at < JUST_SENT_S and (post.route.private or messages == 1):
        return None
    minutes = round(took_s / 60)
    if post.outcome == "answered":
        notice = post.as_notice(tr("Finished after {minutes} min.", minutes=minutes))
    else:
        notice = post.as_notice(tr("Failed after {minutes} min.", minutes=minutes))
    notice = replace(notice, key=f"{notice.key}/ended", progress=None)
    return notice if post.route.private else replace(notice, route=replace(post.route, mentions=(post.author,)))
