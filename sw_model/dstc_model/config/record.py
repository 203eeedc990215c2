"""Choices that an option names."""

from collections.abc import Iterable
from typing import Self, TypeVar

from dstc_model.errors import InputError


class Record(str):
    """A frozen dataclass that is also its own name, in options, messages and JSON.

    No field has a default, so that a new record cannot pass for an old one by leaving one out.
    """

    def __new__(cls, name: str, **fields: object) -> Self:
        return super().__new__(cls, name)


_Choice = TypeVar("_Choice", bound=str)


def choose(choices: Iterable[_Choice], value: str, option: str) -> _Choice:
    """The record, or the member of an enumeration, that an option names."""
    by_name = {str(choice): choice for choice in choices}
    if str(value).lower() not in by_name:
        raise InputError(f"unknown {option} {value!r}; use one of {', '.join(by_name)}")
    return by_name[str(value).lower()]
