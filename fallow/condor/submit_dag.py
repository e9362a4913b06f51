"""`condor_submit_dag`: queue the job that runs a DAG."""

import re
import sys
from pathlib import Path

from fallow.client.workflow.options import Options
from fallow.client.workflow.submitting import Extras, diary_name, submit_dag
from fallow.command import one_line
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.errors import FallowError
from fallow.macros import read_text
from fallow.submit import lists
from fallow.submit.values import BadValueError

RUN_FLAGS = (
    Flag("maxjobs", 4, "the most nodes that have jobs in the queue at once", ("N",)),
    Flag("maxidle", 4, "submit no more nodes while this many jobs are idle or held", ("N",)),
    Flag("maxpre", 5, "the most PRE scripts at once", ("N",)),
    Flag("maxpost", 5, "the most POST scripts at once", ("N",)),
    Flag("maxhold", 4, "the most HOLD scripts at once", ("N",)),
    Flag("autorescue", 5, "0 to start from no rescue file; by default, from the latest", ("0|1",)),
    Flag("dorescuefrom", 7, "start from this rescue file, and rename the later ones", ("N",)),
    Flag("priority", 2, "add this to the priority of every node", ("N",)),
    Flag("batch-name", 2, "the name under which the jobs are listed", ("NAME",)),
    Flag("config", 3, "read the DAGMAN_ settings from this file", ("FILE",)),
    Flag("usedagdir", 6, "run each DAG file's nodes from that file's folder"),
    Flag("alwaysrunpost", 9, "run a POST script even if the PRE script failed"),
    Flag("dontalwaysrunpost", 7, "do not; the default"),
    Flag("suppress_notification", 3, "send no mail for the nodes' jobs"),
    Flag("dont_suppress_notification", 8, "send the mail that each node's submit file asks for; the default"),
    Flag("import_env", 3, "give the DAG, and so its scripts, the whole of this environment"),
    Flag("update_submit", 2, "replace the .condor.sub file, if there is one"),
    Flag("dorecovery", 5, "accepted: a DAG always goes on from where it was"),
    Flag("allowversionmismatch", 8, "accepted: no version is compared"),
    Flag("debug", 2, "accepted: the .dagman.out file has one level of detail", ("LEVEL",)),
    Flag("verbose", 1, "accepted: messages are always given in full"),
)
"""Those that `condor_dagman` has too."""
_COMMAND = Command(
    "condor_submit_dag",
    "FILE...",
    "Check a DAG, and queue the job that runs it. It goes on from its latest rescue file, if it has one.",
    (
        Flag(
            "force", 1, "run every node again: rename the rescue files, and replace the other files of an earlier run"
        ),
        Flag("no_submit", 4, "only write the .condor.sub file"),
        *RUN_FLAGS,
        Flag("append", 1, "add this line to the .condor.sub file", ("LINE",)),
        Flag("insert_sub_file", 8, "add this file's lines to the .condor.sub file", ("FILE",)),
        Flag("notification", 3, "when to send mail for the DAG as a whole", ("WHEN",)),
        Flag("include_env", 3, "give the DAG these variables too, separated by commas", ("NAMES",)),
        Flag("insert_env", 8, "set these variables for the DAG, separated by semicolons", ("NAME=VALUE",)),
        Flag("outfile_dir", 3, "the folder for the .dagman.out file", ("FOLDER",)),
        Flag("no_recurse", 6, "accepted: a sub-DAG's .condor.sub file is written when it starts", (), ("do_rec|urse",)),
    ),
    details="The DAG advances only while your courier runs here. `fallow dag status FILE` shows its progress.",
)
_RULE = "-" * 71


def main() -> int:
    return _COMMAND.run(_run, sys.argv[1:])


def options_of(line: CommandLine, files: tuple[str, ...]) -> Options:
    if not re.fullmatch(r"[+-]?[0-9]{1,9}", priority := line.last("priority") or "0"):
        raise FallowError(f"-priority needs a whole number, not {priority!r}.")
    post = line.one_of("alwaysrunpost", "dontalwaysrunpost")
    return Options(
        files,
        max_jobs=line.count("maxjobs"),
        max_idle=line.count("maxidle"),
        max_pre=line.count("maxpre"),
        max_post=line.count("maxpost"),
        max_hold=line.count("maxhold"),
        always_post=None if post is None else post == "alwaysrunpost",
        config=line.last("config"),
        priority=int(priority),
        batch_name=line.last("batch-name"),
        auto_rescue=line.count("autorescue") != 0,
        rescue_from=line.count("dorescuefrom") or 0,
        use_dag_dir=line.has("usedagdir"),
        force=line.has("force"),
        no_mail=line.has("suppress_notification"),
        import_env=line.has("import_env"),
    )


def _environment(line: CommandLine) -> dict[str, str]:
    try:
        return dict(pair for text in line.values("insert_env") if text for pair in lists.environment(text, ";").items())
    except BadValueError as error:
        raise FallowError(f"-insert_env: {error}") from error


def _run(line: CommandLine) -> int:
    if not line.words:
        raise FallowError("Name a DAG file.")
    options = options_of(line, line.words)
    extras = Extras(
        appends=(
            *(f"notification = {when}" for when in line.values("notification")),
            *(read_text(Path(file)) for file in line.values("insert_sub_file")),
            *line.values("append"),
        ),
        getenv=tuple(line.values("include_env")),
        environment=_environment(line),
        diary_folder=line.last("outfile_dir"),
        update=line.has("update_submit"),
    )
    cluster, rescue = submit_dag(options, extras, queue=not line.has("no_submit"))
    name = line.words[0]
    if cluster is not None:
        print(f"Submitting job(s).\n1 job(s) submitted to cluster {cluster}.")
    print(f"\nRunning rescue DAG {rescue}" if rescue else "")
    print(_RULE)
    for meaning, file in (
        ("File for submitting this DAG to HTCondor", f"{name}.condor.sub"),
        ("Log of DAGMan debugging messages", diary_name(name, extras)),
        ("Log of HTCondor library output", f"{name}.lib.out"),
        ("Log of HTCondor library error messages", f"{name}.lib.err"),
        ("Log of the life of condor_dagman itself", f"{name}.dagman.log"),
    ):
        print(f"{meaning:<51}: {one_line(file)}")
    print()
    if cluster is None:
        print("-no_submit given, not submitting DAG to HTCondor.  You can do this with:")
        print(one_line(f'"condor_submit {name}.condor.sub"'))
    print(_RULE)
    return 0
