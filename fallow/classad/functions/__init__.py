"""The table of built-in functions. `signature.Function` explains the notation."""

import operator
from functools import partial
from typing import Final

from fallow.classad import printer
from fallow.classad.expression import Code
from fallow.classad.functions import arguments, forms, lists, numbers, patterns, string_lists, strings, times
from fallow.classad.functions.signature import Form, Function, Undefined
from fallow.classad.limits import Run
from fallow.classad.tree import Call
from fallow.classad.values import ERROR, UNDEFINED, Duration, Instant, Record, fold

_SPREADS, _WINS = Undefined.SPREADS, Undefined.WINS


def _is_a(kind: type) -> Function:
    return Function(lambda value: type(value) is kind, "a")


TABLE: Final[dict[str, Function]] = {
    # Evaluation
    "ifThenElse": Form(lambda nodes, codes: forms.choice(codes), "aaa"),
    "eval": Form(forms.evaluate_text, "a"),
    "debug": Form(lambda nodes, codes: codes[0], "a"),
    "unparse": Form(forms.unparse_attribute, "a"),
    "unresolved": Form(forms.unresolved, "a|a"),
    "evalInEachContext": Form(forms.evaluate_in_each, "aa"),
    "countMatches": Form(forms.count_matches, "aa"),
    # Types
    "isUndefined": Function(lambda value: value is UNDEFINED, "a"),
    "isError": Function(lambda value: value is ERROR, "a"),
    "isList": Function(lambda value: isinstance(value, list), "a"),
    "isString": _is_a(str),
    "isInteger": _is_a(int),
    "isReal": _is_a(float),
    "isBoolean": _is_a(bool),
    "isClassAd": _is_a(Record),
    "isAbsTime": _is_a(Instant),
    "isRelTime": _is_a(Duration),
    "int": Function(numbers.truncate, "n", _SPREADS),
    "real": Function(float, "n", _SPREADS),
    "string": Function(printer.to_string, "a", needs_run=True),
    "bool": Function(numbers.to_boolean, "a", _SPREADS),
    # Numbers
    "floor": Function(numbers.floor, "n"),
    "ceiling": Function(numbers.ceiling, "n"),
    "ceil": Function(numbers.ceiling, "n"),
    "round": Function(numbers.nearest, "n"),
    "pow": Function(numbers.power, "aa"),
    "quantize": Function(numbers.quantize, "aa"),
    "random": Function(numbers.random, "|a", volatile_with=(0, 1)),
    # Lists
    "size": Function(lists.size, "a", _SPREADS),
    "sum": Function(lists.total, "l", _SPREADS),
    "avg": Function(lists.average, "l", _SPREADS),
    "min": Function(partial(lists.extreme, min), "l", _SPREADS),
    "max": Function(partial(lists.extreme, max), "l", _SPREADS),
    "member": Function(partial(lists.member, "=="), "al", _WINS),
    "identicalMember": Function(partial(lists.member, "=?="), "aa"),
    "anyCompare": Function(partial(lists.compare_each, True), "aaa"),
    "allCompare": Function(partial(lists.compare_each, False), "aaa"),
    # Strings
    "strcat": Function(strings.concatenate, "|a*", needs_run=True),
    "join": Function(strings.join, "|a*", needs_run=True),
    "substr": Function(strings.substring, "si|i", _WINS),
    "toUpper": Function(strings.upper, "t", _SPREADS),
    "toLower": Function(fold, "t", _SPREADS),
    "strcmp": Function(strings.compare, "tt", _WINS),
    "stricmp": Function(lambda left, right: strings.compare(fold(left), fold(right)), "tt", _WINS),
    "split": Function(strings.split, "w|w"),
    "splitUserName": Function(strings.split_user_name, "s"),
    "splitSlotName": Function(strings.split_slot_name, "s"),
    # Versions
    "versioncmp": Function(strings.compare_versions, "tt", _WINS),
    "versionLT": Function(partial(strings.versions_are, operator.lt), "tt", _WINS),
    "versionLE": Function(partial(strings.versions_are, operator.le), "tt", _WINS),
    "versionEQ": Function(partial(strings.versions_are, operator.eq), "tt", _WINS),
    "versionGE": Function(partial(strings.versions_are, operator.ge), "tt", _WINS),
    "versionGT": Function(partial(strings.versions_are, operator.gt), "tt", _WINS),
    "version_in_range": Function(strings.version_in_range, "aaa", needs_run=True),
    # Lists in strings
    "stringListSize": Function(lambda *given: len(string_lists.items(*given)), "w|w"),
    "stringListSum": Function(string_lists.total, "w|w"),
    "stringListAvg": Function(string_lists.average, "w|w"),
    "stringListMin": Function(partial(string_lists.extreme, min), "w|w"),
    "stringListMax": Function(partial(string_lists.extreme, max), "w|w"),
    "stringListMember": Function(partial(string_lists.member, str), "uu|u"),
    "stringListIMember": Function(partial(string_lists.member, fold), "uu|u"),
    "stringListSubsetMatch": Function(partial(string_lists.subset, str), "uu|u"),
    "stringListISubsetMatch": Function(partial(string_lists.subset, fold), "uu|u"),
    "stringListsIntersect": Function(string_lists.intersect, "ww|w", _SPREADS),
    # Regular expressions
    "regexp": Function(patterns.matches, "ss|s", _SPREADS, needs_run=True),
    "regexpMember": Function(patterns.matches_member, "sl|s", _SPREADS, needs_run=True),
    "stringList_regexpMember": Function(patterns.matches_item, "sw|ws", needs_run=True),
    "regexps": Function(partial(patterns.substitute, ""), "sss|s", _SPREADS, needs_run=True),
    "replace": Function(partial(patterns.substitute, "f"), "sss|s", _SPREADS, needs_run=True),
    "replaceAll": Function(partial(patterns.substitute, "fg"), "sss|s", _SPREADS, needs_run=True),
    # Time
    "time": Function(Run.time, "", needs_run=True, volatile_with=(0,)),
    "currentTime": Function(times.absolute, "", needs_run=True, volatile_with=(0,)),
    "dayTime": Function(times.time_of_day, "", needs_run=True, volatile_with=(0,)),
    "timeZoneOffset": Function(times.zone_offset, "", needs_run=True, volatile_with=(0,)),
    "absTime": Function(times.absolute, "|aa", needs_run=True, volatile_with=(0,)),
    "relTime": Function(times.relative, "a", _SPREADS),
    "splitTime": Function(times.split, "a", _SPREADS),
    "formatTime": Function(times.format_time, "|as", needs_run=True, volatile_with=(0,)),
    "interval": Function(times.interval, "n"),
    **{f"get{name}": Function(partial(times.field, name), "a") for name in times.FIELDS},
    # Arguments, environments and users
    "argsToList": Function(arguments.to_list, "w|i"),
    "listToArgs": Function(arguments.from_list, "l|i"),
    "envV1ToV2": Function(arguments.convert_environment, "w", _SPREADS),
    "mergeEnvironment": Function(arguments.merge_environments, "|u*"),
    "userHome": Function(arguments.user_home, "a|a"),
    "userMap": Function(arguments.user_map, "aa|aa"),
}
FUNCTIONS: Final = {name.lower(): function for name, function in TABLE.items()}


def compile_call(node: Call, codes: list[Code]) -> Code:
    function = FUNCTIONS.get(node.key)
    if function is None or len(codes) not in function.counts:
        return lambda my, target, run: ERROR
    return function.compile(node.children, codes)
