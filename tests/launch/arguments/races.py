"""Checks the order of the work that a test queues on the stand-in driver."""

from contextlib import contextmanager


@contextmanager
def held_without_races(driver):
    """Holds the block's work. Afterwards no conflicting accesses may be left unordered."""
    driver.order.clear()
    with driver.held():
        yield
        driver.finish()
    assert not list(driver.order.races)
