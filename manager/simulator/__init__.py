"""Weeks of a pool in seconds: the real manager and the real policy code, on a fake clock.

`lab` and `history` make a `scenario`. `run` plays it, with a `computer` in the place of each agent and its jobs.
"""
