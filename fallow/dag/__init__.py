"""HTCondor's DAG files, and the rules by which a DAG advances. `fallow.client.workflow` runs one.

`reading` (with `syntax` and `properties`) turns files into a `graph.Dag`. All else is pure: `walk` says which step may
begin, given the `events` so far, `tally` follows a node's jobs, and `rescue` and `drawing` put a walk into words.
"""
