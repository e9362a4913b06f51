"""The macros that policies are built from, and the templates that `use` brings in."""

from collections.abc import Callable
from typing import NamedTuple

from fallow.config import settings
from fallow.macros import MacroError, Use


class Tunable(NamedTuple):
    name: str
    default: str
    help: str


TUNABLES = (
    Tunable("StartIdleTime", "15 * $(MINUTE)", "Seconds without input before jobs start."),
    Tunable("ContinueIdleTime", "5 * $(MINUTE)", "Seconds without input before frozen jobs thaw."),
    Tunable("MaxSuspendTime", "10 * $(MINUTE)", "Seconds that a job stays frozen before it is preempted."),
    Tunable("MaxVacateTime", "600", "Seconds that a preempted job has to exit."),
    Tunable("BackgroundLoad", "0.3", "The owner's load, in CPUs, up to which the machine is idle."),
    Tunable("HighLoad", "0.5", "The owner's load from which `CPUBusy` is true."),
    Tunable("KeyboardBusy", "(KeyboardIdle < $(MINUTE))", "Someone has just used a desktop or a terminal."),
    Tunable("KeyboardNotBusy", "(!$(KeyboardBusy))", "Nobody has."),
    Tunable("ConsoleBusy", "(ConsoleIdle < $(MINUTE))", "Someone has just used the machine's own keyboard or mouse."),
    Tunable("NonCondorLoadAvg", "(LoadAvg - CondorLoadAvg)", "The owner's load: all that is not jobs."),
    Tunable("CPUIdle", "($(NonCondorLoadAvg) <= $(BackgroundLoad))", "The owner's programs are at rest."),
    Tunable("CPUBusy", "($(NonCondorLoadAvg) >= $(HighLoad))", "The owner's programs are at work."),
    Tunable(
        "CpuBusyTimer",
        "ifThenElse($(CPUBusy), CpuBusyTime, 0)",
        "While `CPUBusy` is true, the seconds for which the owner's load has been 0.5 or more.",
    ),
    Tunable("MachineBusy", "($(KeyboardBusy) || $(CPUBusy))", "The owner is typing or computing."),
    Tunable("JustCPU", "($(KeyboardNotBusy) && $(CPUBusy))", "The owner is computing but not typing."),
    Tunable("StateTimer", "(time() - EnteredCurrentState)", "Seconds in the slot's state."),
    Tunable("ActivityTimer", "(time() - EnteredCurrentActivity)", "Seconds in the slot's activity."),
    Tunable(
        "ActivationTimer", "ifThenElse(isUndefined(JobStart), 0, time() - JobStart)", "Seconds since the job started."
    ),
    Tunable("SmallJob", "(TARGET.ImageSize < 15 * 1024)", "The job takes under 15 MiB."),
    Tunable("MediumJob", "(!$(SmallJob) && !$(BigJob))", "The job is neither small nor big."),
    Tunable("BigJob", "(TARGET.ImageSize >= 50 * 1024)", "The job takes 50 MiB or more."),
    Tunable("IsVanilla", "(TARGET.JobUniverse == $(VANILLA))", "The job is in the vanilla universe."),
    Tunable("VANILLA", "5", "That universe's number."),
    Tunable("MINUTE", "60", "Seconds."),
    Tunable("HOUR", "3600", "Seconds."),
)

# The desktop policy is these settings' defaults.
_DESKTOP = (
    settings.START,
    settings.WANT_SUSPEND,
    settings.SUSPEND,
    settings.CONTINUE,
    settings.PREEMPT,
    settings.WANT_VACATE,
    settings.KILL,
    settings.MAXJOBRETIREMENTTIME,
    settings.IS_OWNER,
)

# Older files write `START = $(UWCS_START)`, with or without the template.
UWCS_MACROS = {f"UWCS_{setting.name}": setting.default for setting in _DESKTOP}


def _desktop(_: str) -> list[str]:
    return [f"{setting.name} = {setting.default}" for setting in _DESKTOP]


def _uwcs_desktop(_: str) -> list[str]:
    return [f"{setting.name} = $(UWCS_{setting.name})" for setting in _DESKTOP]


def _always_run_jobs(_: str) -> list[str]:
    return [
        *(f"{name} = True" for name in ("START", "CONTINUE", "WANT_VACATE")),
        *(f"{name} = False" for name in ("WANT_SUSPEND", "SUSPEND", "PREEMPT", "KILL")),
    ]


def _preempt_if(condition: str) -> list[str]:
    if not condition:
        return ["error : Preempt_If needs an expression, or the name of a macro that holds one, in parentheses."]
    met = f"(($({condition})) =?= True)" if condition.isidentifier() else f"(({condition}) =?= True)"
    return [
        f"PREEMPT = ({met} || ($(PREEMPT)))",
        f"WANT_SUSPEND = (!{met} && ($(WANT_SUSPEND)))",
        f"MAXJOBRETIREMENTTIME = ifThenElse({met}, 0, $(MAXJOBRETIREMENTTIME))",
    ]


def _limit_job_runtimes(seconds: str) -> list[str]:
    return [f"MAX_JOB_RUNTIME = {seconds or '24 * $(HOUR)'}", *_preempt_if("TotalJobRunTime > ($(MAX_JOB_RUNTIME))")]


POLICIES: dict[str, Callable[[str], list[str]]] = {
    "Always_Run_Jobs": _always_run_jobs,
    "Desktop": _desktop,
    "Limit_Job_Runtimes": _limit_job_runtimes,
    "Preempt_If": _preempt_if,
    "Preempt_If_Runtime_Exceeds": _limit_job_runtimes,
    "UWCS_Desktop": _uwcs_desktop,
}

_IGNORED_CATEGORIES = ("role", "feature", "security", "upgrade", "experimental")
_IGNORED_POLICY_PREFIXES = ("desktop_", "hold_if_", "preempt_if_", "want_hold_if", "startd_publish_", "onlyregistered")
_ALWAYS_DEFINED_FEATURES = ("policy_expr_fragments", "uwcs_desktop_policy_values")


def template_text(use: Use) -> str | None:
    """The statements that a template stands for, or None for one of HTCondor's that means nothing here."""
    category, name = use.category.lower(), use.name.lower()
    if category == "feature" and name in _ALWAYS_DEFINED_FEATURES:
        return ""
    if category in _IGNORED_CATEGORIES:
        return None
    if category != "policy":
        raise MacroError(f"there are no {use.category} templates. Fallow's are written `use POLICY : name`.")
    for title, statements in POLICIES.items():
        if title.lower() == name:
            return "\n".join(statements(", ".join(use.arguments)))
    if name.startswith(_IGNORED_POLICY_PREFIXES):
        return None
    # Reading on would leave the machine under a policy that its admin did not choose.
    raise MacroError(f"there is no policy named {use.name}. Choose from {', '.join(POLICIES)}.")
