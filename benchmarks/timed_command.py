"""Runs a command, then prints its seconds and peak memory as JSON.

A child's peak starts at its parent's, so this small process stands between the two.
"""

import json
import os
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
    print("\n" + json.dumps({"seconds": time.perf_counter() - started, "gigabytes": usage.ru_maxrss * 1024 / 1e9}))
    sys.exit(os.waitstatus_to_exitcode(status))
