"""The `condor_*` commands: HTCondor's flags, output and exit codes on Fallow's client."""
