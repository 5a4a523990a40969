"""mailer.py [SECONDS]: noisy work for good, or a job of that much CPU time."""

import random
import sys
import time


def compose(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        " ".join(sorted(str(number * 7919) for number in range(500)))


if __name__ == "__main__":
    if sys.argv[1:]:
        compose(float(sys.argv[1]))
    while not sys.argv[1:]:
        compose(random.expovariate(100))
        time.sleep(random.expovariate(12))
