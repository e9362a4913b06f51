"""The tables of condor_q and condor_status, for what takes long to bring about in a real pool."""

import re
import time

from fallow.classad import ClassAd
from fallow.condor import queue_tables, status_tables
from fallow.wire.ads import PackedAd
from fallow.wire.api import ClusterView, JobView, Summary
from fallow.wire.jobs import State

NOON = time.mktime((2026, 12, 25, 12, 0, 0, 0, 0, -1))


def cluster(number, state=State.RUNNING, owner="ada", **more):
    return ClusterView(number, owner, None, "x", NOON, 1, 0, {state: 1}, 0, 0, 0, 0, False, False, **more)


CLUSTERS = [
    cluster(1, universe=7, nodes=(2, 6)),
    cluster(2, State.IDLE),
    cluster(3, dag=1, universe=7, nodes=(0, 9)),
    cluster(4, dag=1),
    cluster(5, State.IDLE, dag=3),
    cluster(6, owner="bo", dag=1, suspended=1),
]
SUMMARY = Summary("ada", CLUSTERS, {})


def test_a_dag_is_one_batch_that_nobody_elses_job_can_join():
    assert queue_tables.batches(SUMMARY, None) == [
        "OWNER BATCH_NAME    SUBMITTED   DONE   RUN    IDLE  TOTAL JOB_IDS",
        "ada   DAG: 1      12/25 12:00      2      1      1     15 4.0 ... 5.0",
        "ada   ID: 2       12/25 12:00      _      _      1      1 2.0",
        "bo    ID: 6       12/25 12:00      _      _      1      1 6.0",
    ]


def test_nodes_are_listed_below_their_dag():
    ad = PackedAd({"JobStatus": 2}, {})
    jobs = [
        JobView(each.cluster, 0, "ada", State.RUNNING, NOON, NOON, ("/bin/x",), 1, 2, ad=ad, node=name)
        for each, name in zip(CLUSTERS, (None, None, "inner", "A", "B"), strict=False)
    ]
    rest = "12/25 12:00   0+00:00:02 R  0    0.0 x"
    assert list(queue_tables.job_lines(SUMMARY, jobs, None, None, by_dag=True)) == [
        " ID      OWNER/NODENAME      SUBMITTED     RUN_TIME ST PRI SIZE CMD",
        f"   1.0   ada               {rest}",
        f"   3.0    |-inner          {rest}",
        f"   5.0     |-B             {rest}",
        f"   4.0    |-A              {rest}",
        f"   2.0   ada               {rest}",
    ]


def test_the_compact_table_is_htcondors():
    ad = ClassAd(
        {"Machine": "lab01.example.org", "Arch": "X86_64", "OpSysAndVer": "Debian13", "NumDynamicSlots": 2}
        | {"TotalSlotCpus": 2, "TotalCpus": 2, "TotalSlotMemory": 24102, "Cpus": 0, "Memory": 23846}
        | {"TotalLoadAvg": 0.58, "ChildState": ["Claimed"] * 2, "ChildActivity": ["Busy"] * 2}
        | {"ChildMemory": [128, 128], "ChildEnteredCurrentState": [time.time()] * 2}
    )
    assert [*status_tables.listing(status_tables.MACHINES, [ad]), *status_tables.MACHINES.totals([ad])] == [
        "Machine           Platform     Slots Cpus Gpus  TotalGb FreCpu  FreeGb  CpuLoad ST Jobs/Min MaxSlotGb",
        "",
        "lab01.example.org x64/Debian13     2    2    0    23.54      0   23.29     0.29 Cb     0.10      0.12",
        "",
        "               Total Owner Claimed Unclaimed Matched Preempting  Drain Backfill BkIdle",
        "",
        "  x64/Debian13     2     0       2         0       0          0      0        0      0",
        "",
        "         Total     2     0       2         0       0          0      0        0      0",
    ]


def test_a_drained_slot_is_counted_and_an_ad_with_odd_values_is_still_listed():
    ad = ClassAd({"Name": "slot1@\x1b[2J", "State": "Drained", "Memory": "lots", "LoadAvg": float("nan")})
    for table in (status_tables.SLOTS, status_tables.CLAIMED, status_tables.STATES, status_tables.SERVERS):
        assert status_tables.listing(table, [ad])[2].startswith("slot1@\\x1b[2J")
    assert re.findall(r"\d", list(status_tables.SLOTS.totals([ad]))[-1]) == list("100000100")
