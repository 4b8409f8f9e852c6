"""Tells what `cu` still keeps, apart from what only waits for an idle context."""

import time
from collections import Counter

from cu._core.lifetime import release
from cu._core.lifetime.context_state import all_contexts


def is_kept(driver, value):
    release.poll()
    limit = next(release.serials)
    for context in release.contexts_with_parked(limit):
        release.release_parked(context, limit)
    return driver.is_live(value)


def left_behind(standin, before):
    # Collection never releases a primary context, which has events for the legacy
    # stream and for those of other libraries.
    contexts = all_contexts()
    events = (
        event
        for each in contexts
        for stream in (each.legacy, *each.streams)
        for event in stream.events()
    )
    stay = {each.value for each in contexts} | {int(each or 0) for each in events}
    stay |= {each.wait_event.value for each in contexts}
    left = set(standin.live()) - before
    return Counter(thing.kind for thing in left if thing.value not in stay)


def eventually(condition, tries=2000):
    """Waits for the thread that releases what has waited."""
    for _ in range(tries):
        if condition():
            return True
        time.sleep(0.005)
    return False
