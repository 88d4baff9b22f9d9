"""Lets commands share a set of options, declared once as a dataclass."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command an option for each field of a parameter that is a dataclass, such as `JobOptions`."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in own.items() if is_dataclass(one.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def gather(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields[name]})
        command(**values)

    parameters = [
        one.replace(kind=one.KEYWORD_ONLY)
        for name in own
        for one in fields.get(name, {name: own[name]}).values()
    ]
    gather.__name__, gather.__doc__ = command.__name__, command.__doc__
    gather.__dict__["__signature__"] = inspect.Signature(parameters)
    return gather
