"""One service on a home of the test's choosing."""

from contextlib import contextmanager
from functools import partial

from fedsense_ops.services import ports
from fedsense_ops.services.process import Process
from fedsense_platform.settings import Settings


@contextmanager
def serving(name, service, home):
    settings = ports.assign(Settings.load(home), [name])
    process = Process(name, service.prepare(settings), home)
    try:
        process.wait_until(partial(service.is_ready, settings))
        yield settings, process
    finally:
        process.stop()
