"""A cancelled CI job and a closed terminal clean up as Ctrl-C does."""

import signal
import sys

_ENDINGS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # Windows has the last in place of SIGHUP


def interrupt_on_signals() -> None:
    for number in (getattr(signal, name) for name in _ENDINGS if hasattr(signal, name)):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)


def _interrupt(*_: object) -> None:
    # A closed terminal sends two signals, and the second must not cut short the cleaning that the first began.
    handled = sys.exception()
    while handled and not isinstance(handled, KeyboardInterrupt):
        handled = handled.__context__
    if not handled:
        raise KeyboardInterrupt
