"""Advice on the jobs that a submit file makes. The rules are declared in `fallow.submit.advice`.

A false alarm is worse than a miss, since it teaches people to ignore the rest. The checks look at a `sample` of the
jobs, so a million cost no more than a hundred. `commands`, `programs` and `paths` need only this machine, and `pool`
puts a question to the manager and words its answer.
"""
