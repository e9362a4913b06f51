"""What each command gives a job."""

import os

import pytest

from fallow.classad import ClassAd
from fallow.submit import Transfer


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("arguments = a  b\tc", ["a", "b", "c"]),
        (r"arguments = \"a b\" 'c' d\e", ['"a', 'b"', "'c'", r"d\e"]),
        ("arguments = a\u00a0b", ["a\u00a0b"]),
        ("""arguments = "a 'b c' '' ""d"" 'it''s'" """, ["a", "b c", "", '"d"', "it's"]),
        ('arguments = ""', []),
        ("args = a", ["a"]),
        ("""arguments2 = "'a b'" """, ["a b"]),
        ("executable =\nshell = echo \"a  b\" > 'c'", ["-c", "echo \"a  b\" > 'c'"]),
    ],
)
def test_arguments_in_both_syntaxes(desk, line, words):
    assert list(desk.spec(line).arguments) == words


@pytest.mark.parametrize(
    ("line", "variables"),
    [
        ("environment = A=1; B=x y;;C=", {"A": "1", "B": "x y", "C": ""}),
        ("environment = |A=1;2|B=3", {"A": "1;2", "B": "3"}),
        ("""environment = "A=1;2 B='x y' C=a=b" """, {"A": "1;2", "B": "x y", "C": "a=b"}),
        ('environment2 = "A=1"', {"A": "1"}),
        ("getenv = cuda_*", {"CUDA_HOME": "/cuda"}),
        ("getenv = !PATH, !TOKEN", {"CUDA_HOME": "/cuda"}),
        ("getenv = true\nenvironment = PATH=/opt", {"CUDA_HOME": "/cuda", "PATH": "/opt", "TOKEN": "t"}),
        ("getenv = false", {}),
    ],
)
def test_environment_in_both_syntaxes_and_from_the_submitter(desk, line, variables):
    environ = {"CUDA_HOME": "/cuda", "PATH": "/bin", "TOKEN": "t"}
    assert desk.spec(line, environ=environ).environment == variables


@pytest.mark.parametrize(
    ("line", "attribute", "value"),
    [
        ("", "RequestMemory", 128),
        ("request_memory = 2048", "RequestMemory", 2048),
        ("request_memory = 1.5 gb", "RequestMemory", 1536),
        ("Request_Memory = 2GiB  # plenty", "RequestMemory", 2048),
        ("request_memory = 100K", "RequestMemory", 1),
        ("request_memory = 1GB, 4GB", "RequestMemory", 1024),
        ("request_memory = 512 * RequestCpus\nrequest_cpus = 4", "RequestMemory", 2048),
        ("request_disk = 2048", "RequestDisk", 2048),
        ("request_disk = 1.5M", "RequestDisk", 1536),
        ("request_licences = 2", "RequestLicences", 2),
        ("priority = 2 - 7", "JobPrio", -5),
        ("priority = 010", "JobPrio", 10),
        ("rank = 2 * 1.5", "Rank", 3.0),
        ("hold = True", "JobStatus", 5),
        ("kill_sig = 2", "KillSig", "SIGINT"),
        ('batch_name = "first try"', "JobBatchName", "first try"),
        ('+Project = "a # b" # why', "Project", "a # b"),
        ("MY.Ratio = 1.0", "Ratio", 1.0),
        ("request_cpus = 2\n+RequestCpus = 3", "RequestCpus", 3),
        ("+ProcId = 9", "ProcId", 0),
    ],
)
def test_commands_set_attributes(desk, line, attribute, value):
    found = desk.ad(line).evaluate(attribute)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("commands", "machine", "matches"),
    [
        ("", {}, True),
        ("request_memory = 8GB", {}, False),
        ("request_disk = 8GB", {}, False),
        ("request_cpus = 4", {}, False),
        ("request_gpus = 1", {}, False),
        ("request_gpus = 1", {"GPUs": 1}, True),
        ("request_gpus = 0", {}, True),
        ("request_licences = 2", {"Licences": 1}, False),
        ("request_gpu_memory = 2GB", {}, True),
        ("", {"OpSys": "OTHER"}, False),
        ('requirements = OpSys == "OTHER"', {"OpSys": "OTHER"}, True),
        ("requirements = OpSysMajorVer == 11", {"OpSys": "OTHER", "OpSysMajorVer": 11}, False),
        ("requirements = true || true\nrequest_memory = 8GB", {}, False),
        ('requirements = regexp("^ash[0-9]{2}", TARGET.Machine)', {"Machine": "ash01"}, True),
        ("requirements = false\nrequirements = $(requirements) || true", {}, True),
        ("should_transfer_files = NO", {"FileSystemDomain": "lab", "InPlaceUsers": "ada"}, True),
        ("should_transfer_files = NO", {"FileSystemDomain": "home", "InPlaceUsers": "ada"}, False),
        ("should_transfer_files = NO", {"FileSystemDomain": "lab", "InPlaceUsers": "bob"}, False),
    ],
)
def test_requirements_cover_what_the_job_asks_for(desk, commands, machine, matches):
    cluster = desk.cluster(f"{commands}\nqueue", domain="lab")
    job = cluster.ad(0)
    job.update({"DiskUsage": 1, "Owner": "ada"})
    platform = {"Arch": cluster.template.arch, "OpSys": cluster.template.opsys, "HasFileTransfer": True}
    target = ClassAd(platform | {"Cpus": 2, "Memory": 4096, "Disk": 2**20} | machine)
    assert (job.evaluate("Requirements", target=target) is True) == matches


def test_initialdir_moves_everything_but_the_executable(desk):
    spec = desk.spec("initialdir = run 1\nlog = events\noutput = out\nerror = /dev/null")
    assert spec.folder == str(desk.folder / "run 1")
    assert spec.executable == str(desk.folder / "run.sh")
    assert (spec.log, spec.stdout, spec.stderr) == (str(desk.folder / "run 1" / "events"), "out", None)


@pytest.mark.skipif(os.name == "nt", reason="paths of the other platform")
def test_doubled_slashes_name_the_same_log(desk):
    assert desk.spec("log = runs//events").log == str(desk.folder / "runs" / "events")


def test_a_program_that_is_not_transferred_keeps_its_name(desk):
    spec = desk.spec("executable = python3\ntransfer_executable = F")
    assert (spec.executable, spec.transfer_executable) == ("python3", False)


def test_transfer_lists(desk):
    spec = desk.spec(
        "transfer_input_files = a b.dat , data/,\n"
        'transfer_output_files = "x", "y"\n'
        r'transfer_output_remaps = "x = out/x; y\=1 = a\;b;"'
    )
    assert (spec.inputs, spec.outputs) == (("a b.dat", "data/"), ("x", "y"))
    assert spec.remaps == {"x": "out/x", "y=1": "a;b"}


def test_no_outputs_differs_from_whatever_is_new(desk):
    assert desk.spec('transfer_output_files = ""').outputs == ()
    assert desk.spec("transfer_output_files =").outputs is None


def test_saving_on_eviction_implies_transfer(desk):
    spec = desk.spec("when_to_transfer_output = on_exit_or_evict")
    assert (spec.transfer, spec.save_on_evict) == (Transfer.YES, True)
    assert desk.spec("").transfer is Transfer.IF_NEEDED


@pytest.mark.parametrize(
    ("commands", "wanted"),
    [
        ("checkpoint = true", True),
        ("checkpoint_interval = 1h", True),
        ("universe = standard", True),
        ("executable = /usr/lib/condor/shim_dmtcp", True),
        ("universe = standard\ncheckpoint_interval = 1h\ncheckpoint = false", False),
        ("checkpoint_exit_code = 85", False),
    ],
)
def test_a_job_that_needs_dmtcp_asks_for_a_machine_with_it(desk, commands, wanted):
    spec, ad = desk.spec(commands), desk.ad(commands)
    assert (spec.checkpoint, "WantCheckpoint" in ad, "HasCheckpointing" in str(ad["Requirements"])) == (wanted,) * 3
    assert (spec.universe, ad["JobUniverse"], spec.transfer_executable) == ("vanilla", 5, "shim" not in commands)
    assert spec.checkpoint_interval == (3600 if commands == "checkpoint_interval = 1h" else 0)


@pytest.mark.parametrize(("written", "seconds"), [("90", 90), ("2m", 120), ("RequestCpus * 30", 30)])
def test_a_vacate_time_is_a_time_or_an_expression(desk, written, seconds):
    assert desk.ad(f"job_max_vacate_time = {written}").evaluate("JobMaxVacateTime") == seconds
