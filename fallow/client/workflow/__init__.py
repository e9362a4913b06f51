"""Runs a DAG. `submitting` queues a `condor_dagman` job, and `running` is that job: the I/O around `fallow.dag.walk`.

Three things keep a node from running twice, whatever dies. Each event goes into the `journal` before anything is done
about it. A node's submit has a key made from the run, the node and its retry, which the manager takes only once. And
the courier writes each job's end into the nodes log, which `following` can read again from its start.
"""
