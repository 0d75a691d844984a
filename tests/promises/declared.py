"""The surface that can be read from declarations: commands, Python names and the pytest plugin."""

import inspect
import os
import re
import subprocess
import sys
import typing
from inspect import Parameter

import click

import kbroker.testing
import kbroker.workers
from kbroker.cli import main

# Users are given these and never build them, so their constructors are internal.
_HANDED_OUT = {"BrokerFactory", "Fault", "Faults", "Node", "Snapshot"}
_PROTOCOLS = {"__call__", "__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__len__", "__getitem__"}


def commands(command=main, name="kbroker", parent=None):
    context = click.Context(command, parent, name, **command.context_settings)
    subject = f"command {name}"
    yield subject
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.get_params(context):
        is_argument = parameter in arguments
        spellings = [*parameter.opts, *parameter.secondary_opts]
        if is_argument:
            spellings = [f"argument {arguments.index(parameter) + 1}"]
        longest = max(spellings, key=len)
        value = "" if is_argument or parameter.is_flag else " VALUE"
        yield from (f"{subject} takes {spelling}{value}" for spelling in spellings)
        yield from (f"{subject} takes {longest} {choice}" for choice in getattr(parameter.type, "choices", ()))
        if parameter.multiple or parameter.nargs == -1:
            yield f"{subject} takes {longest} more than once"
        variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or []
        yield from (f"{subject} reads {longest} from {variable}" for variable in variables)
        if parameter.required:
            yield f"{subject} requires {longest}"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from commands(command.get_command(context, child), f"{name} {child}", context)


def python_names():
    public = {name: module for module in (kbroker.testing, kbroker.workers) for name in module.__all__}
    for name, module in public.items():
        subject, value = f"python {module.__name__}.{name}", getattr(module, name)
        yield subject
        if callable(value) and name not in _HANDED_OUT:
            yield subject + _parameters(value)
        if inspect.isclass(value):
            yield from _members(subject, value, public)
    # Only an instance shows the attributes that a constructor sets.
    with kbroker.testing.EmbeddedBroker() as broker:
        fault = broker.faults.disconnect("Produce")
        fault.cancel()
        error = kbroker.workers.HandlerError("failed")
        for instance in (broker, broker.faults, fault, broker.snapshot(), error):
            name = type(instance).__name__
            for attribute, value in getattr(instance, "__dict__", {}).items():
                if not attribute.startswith("_"):
                    subject = f"python {public[name].__name__}.{name}.{attribute}"
                    yield f"{subject}: {type(value).__name__}" if type(value).__name__ in public else subject


def _members(subject, owner, public):
    built_in = [base for base in owner.__mro__[1:] if base.__module__ == "builtins"]
    yield from (f"{subject} is a kind of {base.__name__}" for base in built_in if base is not object)
    for name in dir(owner):
        if (name.startswith("_") and name not in _PROTOCOLS) or any(name in vars(base) for base in built_in):
            continue
        member = getattr(owner, name)
        if not callable(member) or name in _PROTOCOLS - {"__call__"}:
            yield f"{subject}.{name}"
            continue
        has_self = inspect.isfunction(inspect.getattr_static(owner, name))
        yield f"{subject}.{name}{_parameters(member, skipped=int(has_self))}"
        returned = re.findall(r"\w+", str(inspect.signature(member).return_annotation))
        yield from (f"{subject}.{name} returns {word}" for word in returned if word in public)
        yield f"{subject}.{name} is {'awaited' if inspect.iscoroutinefunction(member) else 'called'}"


def _parameters(function, skipped=0):
    """Without types and default values. Keywords that a TypedDict declares are spelled out."""
    parameters = []
    for each in list(inspect.signature(function).parameters.values())[skipped:]:
        if typing.get_origin(each.annotation) is typing.Unpack:
            [keywords] = typing.get_args(each.annotation)
            for name in keywords.__annotations__:
                default = Parameter.empty if name in keywords.__required_keys__ else ...
                parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
        else:
            default = Parameter.empty if each.default is Parameter.empty else ...
            parameters.append(Parameter(each.name, each.kind, default=default))
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def pytest_plugin(empty_folder):
    """As pytest itself lists them."""
    script = (
        "import pytest, sys\n"
        "for flag in ('--help', '--markers', '--fixtures'):\n"
        "    pytest.main([flag, '-p', 'kbroker.testing.plugin', '-p', 'no:cacheprovider', sys.argv[1]])"
    )
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "--color=no"}
    printed = subprocess.check_output([sys.executable, "-c", script, empty_folder], env=environment, text=True)
    for flag, value in re.findall(r"^  (--kafka[\w-]*)([ =][A-Z]+\b)?", printed, re.MULTILINE):
        yield f"pytest option {flag}{' VALUE' if value else ''}"
    for name, parameters in re.findall(r"^@pytest\.mark\.(kafka\w*)(?:\((.*?)\))?:", printed, re.MULTILINE):
        yield f"pytest marker {name}"
        yield from (f"pytest marker {name} takes {keyword}=" for keyword in re.findall(r"(\w+)=", parameters))
    for name, scope in re.findall(r"^(kafka\w*)(?: \[(\w+) scope\])? --", printed, re.MULTILINE):
        yield f"pytest fixture {name} has {scope or 'function'} scope"
