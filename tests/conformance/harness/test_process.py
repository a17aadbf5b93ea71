import os
import sys

import pytest

from cacheproof.conformance.harness.process import run_child

# The first thread ends. The other needs a moment after SIGTERM, and then leaves a file.
SLOW_TO_STOP = """
import ctypes, os, pathlib, signal, threading, time

def stop_slowly():
    time.sleep(0.2)
    pathlib.Path("ready").touch()
    signal.sigwait({signal.SIGTERM})
    time.sleep(0.2)
    pathlib.Path("stopped").touch()
    os._exit(0)

signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
threading.Thread(target=stop_slowly).start()
ctypes.CDLL(None).pthread_exit(0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only there does it show as a zombie")
def test_a_process_is_waited_for_until_its_last_thread_has_ended(tmp_path):
    command = [sys.executable, "-c", SLOW_TO_STOP]
    run_child(command, os.environ, cwd=tmp_path, give_up=(tmp_path / "ready").exists)
    assert (tmp_path / "stopped").exists()
