#!/usr/bin/env python3
"""Finds the number below a limit with the longest Collatz sequence, and saves its own state on the way.

Usage: collatz.py LIMIT NUMBERS_BETWEEN_SAVES
"""

import json
import os
import signal
import sys

STATE, SAVED = "state.json", 85
limit, between_saves = map(int, sys.argv[1:])
told_to_leave = []
signal.signal(signal.SIGTERM, lambda *_: told_to_leave.append(True))

state = {"next": 1, "best": 1, "steps": 0}
if os.path.exists(STATE):
    with open(STATE) as file:
        state = json.load(file)
print("starting at", state["next"])

for start in range(state["next"], limit):
    number, steps = start, 0
    while number > 1:
        number, steps = 3 * number + 1 if number % 2 else number // 2, steps + 1
    if steps > state["steps"]:
        state |= {"best": start, "steps": steps}
    if told_to_leave or start % between_saves == 0:
        with open(STATE, "w") as file:
            json.dump(state | {"next": start + 1}, file)
        sys.exit(SAVED)

print(state["best"], "takes", state["steps"], "steps")
