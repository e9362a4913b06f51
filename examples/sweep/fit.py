#!/usr/bin/env python3
"""Fits a polynomial of the given degree to points.csv, prints its error, and saves its coefficients.

Usage: fit.py POINTS DEGREE
"""

import csv
import json
import sys

from solver import least_squares

file, degree = sys.argv[1], int(sys.argv[2])
with open(file, newline="") as table:
    points = [(float(row["x"]), float(row["y"])) for row in csv.DictReader(table)]

coefficients = least_squares([[x**power for power in range(degree + 1)] for x, _ in points], [y for _, y in points])
error = sum((y - sum(c * x**power for power, c in enumerate(coefficients))) ** 2 for x, y in points)
print(f"degree {degree}: squared error {error:.3f}")
with open(f"fit.{degree}.json", "w") as result:
    json.dump(coefficients, result)
