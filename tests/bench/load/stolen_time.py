"""Usage: stolen_time.py LIBRARY FRAMES SECONDS. Like the program of that name, under Python frames."""

import ctypes
import sys
import time

stolen_time = ctypes.CDLL(sys.argv[1]).stolen_time
stolen_time.restype = ctypes.c_double


def under(frames: int) -> float:
    return under(frames - 1) if frames > 1 else float(stolen_time(ctypes.c_double(float(sys.argv[3]))))


# So that profd finds the interpreter, which the deep native frame would hide.
while time.process_time() < 0.5:
    pass
print(under(int(sys.argv[2]) - 1))
