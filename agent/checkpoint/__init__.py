"""Checkpoints any program with DMTCP.

The `shim` runs in the job's place and as the job's user, so it is frozen, limited and ended with the job. It drives
DMTCP (`computation`) and packs each checkpoint into one file (`archive`). It uses the standard library alone, so that a
job needs to see little of Fallow's own Python. An agent talks to it through files (`protocol`), and a person through
`shim_dmtcp` (`by_hand`). `survey` tells the agent whether its machine can do this.
"""
