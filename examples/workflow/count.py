#!/usr/bin/env python3
"""Prints how many primes there are from FIRST to LAST."""

import math
import sys

first, last = map(int, sys.argv[1:])
print(sum(all(n % divisor for divisor in range(2, math.isqrt(n) + 1)) for n in range(first, last + 1)))
