"""Time from starting `armlet run` to its first command on a serial port.

    python benchmarks/run_start.py

The port is a pty served by `armlet mock`. Ticks are stamped with the system's monotonic clock,
which this script shares.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from armlet.controller.recording import load_recording

ARMLET = (sys.executable, "-m", "armlet")
RUNS = 11


def start_time(port, arm, recording):
    options = ("--port", port, "--arm", arm, "--record", recording, "--timeout", "0.1", "--yes")
    start = time.monotonic()
    subprocess.run(
        [*ARMLET, "run", "desk7", "--target", "0.25", "0", "0.2", *options], capture_output=True
    )
    return load_recording(recording).ticks[0].time - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        arm = Path(folder, "arm.toml")
        command = [*ARMLET, "mock", "--arm", "desk7", "--out", arm]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as mock:
            try:
                port = mock.stdout.readline().strip()
                times = [start_time(port, arm, Path(folder, f"{i}.mcap")) for i in range(RUNS)]
            finally:
                mock.terminate()
    median = statistics.median(times)
    print(f"Median {median:.2f} s, from {min(times):.2f} to {max(times):.2f} s, in {RUNS} runs.")


if __name__ == "__main__":
    main()
