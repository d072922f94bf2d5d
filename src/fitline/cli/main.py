"""The `fitline` command as a process. Nothing slow is imported until the signals are looked after."""

import gc
import os
import signal
import sys

_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def script() -> None:
    """A signal to stop unwinds the command, so that its drafts are removed, and exits with 128 plus its number."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    # A signal that the parent set aside, as nohup does, stays so.
    handled = [number for number in _STOPPING if signal.getsignal(number) is not signal.SIG_IGN]
    for number in handled:
        signal.signal(number, stop)
    # Collecting garbage among imported modules would be a tenth of a small job's time.
    gc.set_threshold(200_000)
    # OpenBLAS's idle threads would otherwise spin on the core that reading needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")
    sys.unraisablehook = lambda lost: _repeat(received[0]) if received else sys.__unraisablehook__(lost)
    try:
        from fitline.cli.app import main

        main()
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)
        gc.freeze()
        # A library that is stopped while it loads may raise an error of its own in place of the exit.
        if received:
            sys.exit(128 + received[0])


def _repeat(number: int) -> None:
    """Python drops an exception that is raised inside a finaliser, so the signal is given again after it."""
    import _thread
    import threading

    threading.Timer(0.01, _thread.interrupt_main, [number]).start()
