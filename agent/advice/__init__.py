"""Finds mistakes in a policy, and explains one. Nothing here does I/O or reads a clock.

`spelling` and `logic` read the expressions. `behaviour` judges what they do when `model` runs the agent's own policy
code through made-up days. `checking` puts those together. The agent imports only `spelling`.
"""

from agent.advice.spelling import misspellings

__all__ = ["misspellings"]
