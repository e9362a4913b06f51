#!/usr/bin/env python3
"""Runs jobs from Python, and uses their results. The Python that runs this must have Fallow installed."""

import sys

from fallow import jobs

CODE = "import sys; n = int(sys.argv[1]); print(all((2**n - 1) % d for d in range(2, int(2 ** (n / 2)))))"
exponents = [11, 13, 17, 23]

cluster = jobs.submit(["python3", "-c", CODE, "{}"], items=exponents, into="results")
if not jobs.wait(cluster).ok:
    sys.exit(f"Some jobs did not succeed: see `fallow history {cluster}`.")
for job in jobs.query(cluster):
    verdict = "prime" if job.stdout.read_text().strip() == "True" else "not prime"
    print(f"2^{exponents[job.proc]} - 1 is {verdict}, says {job.machine}")
