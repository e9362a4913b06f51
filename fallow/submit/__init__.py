"""HTCondor's submit files. `read_submit` makes a template once, and a `Cluster` makes any of its jobs on demand.

    template = read_submit("job.sub", folder=Path.cwd(), environ=os.environ).template
    cluster = Cluster(template, 1)
    cluster.check()
    cluster.spec(0), cluster.ad(0)

Reading (reading, queue, items, tables, proofreading, misreadings) does I/O. The way from a template to a job is pure:
scope finds the macros, variation sees what differs between jobs, commands converts each value, rules combines them,
and plan keeps the result.
"""

from fallow.submit.cluster import Cluster
from fallow.submit.job import JobSpec, Transfer
from fallow.submit.reading import Submission, read_submit
from fallow.submit.template import Template

__all__ = ["Cluster", "JobSpec", "Submission", "Template", "Transfer", "read_submit"]
