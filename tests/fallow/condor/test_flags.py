"""How the condor_* commands read their command lines. The abbreviations are those in HTCondor's source."""

import importlib
import pkgutil

import pytest

import fallow.condor
from fallow.condor.flags import Command
from fallow.errors import FallowError

MODULES = [
    importlib.import_module(f"fallow.condor.{each.name}") for each in pkgutil.iter_modules(fallow.condor.__path__)
]
COMMANDS = {each.name: each for module in MODULES for each in vars(module).values() if isinstance(each, Command)}


def flag_for(command, word):
    return COMMANDS[command].parse([word, "x", "x", "x"]).flags[0].name


@pytest.mark.parametrize(
    ("command", "meanings"),
    [
        ("condor_q", "l=long lim=limit f=format af=autoformat al=allusers all-u=allusers an=analyze be=better-analyze"),
        (
            "condor_q",
            "c=constraint cp=cputime r=run h=help ho=hold held=hold n=name nob=nobatch p=pool da=dag g=global",
        ),
        ("condor_q", "at=attributes js=json w=wide v=version s=submitter tot=totals ba=batch -nobatch=nobatch"),
        ("condor_status", "m=master t=totals av=available cl=claimed con=constraint com=compact sc=schedd so=sort"),
        ("condor_status", "l=long li=limit x=xml subm=submitters stat=state se=server dir=direct de=debug p=pool"),
        (
            "condor_history",
            "l=long lim=limit m=match f=format forw=forwards b=backwards c=constraint com=completedsince",
        ),
        ("condor_submit", "a=append b=batch-name q=queue v=verbose ter=terse s=spool r=remote n=name dry=dry-run"),
        ("condor_status", "total=totals star=slots startd=slots con=constraint lim=limit attr=attributes w=wide"),
        ("condor_rm", "a=all c=constraint f=forcex r=reason n=name p=pool"),
        ("condor_prio", "p=priority pool=pool n=name a=all"),
    ],
)
def test_flags_are_shortened_as_in_htcondor(command, meanings):
    expected = dict(pair.split("=") for pair in meanings.split())
    assert {word: flag_for(command, f"-{word}") for word in expected} == expected


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_no_flag_is_hidden_by_another_and_an_unknown_one_is_an_error(command, capsys):
    for flag in command.flags:
        assert flag_for(command.name, f"-{flag.name}") == flag.name
    assert command.run(pytest.fail, ["-nosuchflag"]) == 1
    assert f"{command.name} has no flag -nosuchflag" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-constriant x", "Did you mean -constraint?"),
        ("-a", "Did you mean -allusers or -analyze or "),
        ("--", "has no flag"),
        ("-run:x", "-run takes nothing after a colon"),
        ("-format %d", "-format must be followed by FORMAT EXPR"),
    ],
)
def test_a_mistake_is_named(words, message):
    with pytest.raises(FallowError) as refusal:
        COMMANDS["condor_q"].parse(words.split())
    assert message in str(refusal.value)


def test_a_negative_number_is_not_a_flag():
    line = COMMANDS["condor_prio"].parse(["-3", "12", "-p", "-4"])
    assert (line.words, line.values("priority")) == (("-3", "12"), ["-4"])
