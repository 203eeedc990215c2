"""Fixtures and settings for every package's tests."""

from dataclasses import dataclass

import pytest
from hypothesis import settings

from dstc.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Whether this was one line on standard error, with status 2 and all of `words`."""
        one_line = self.err.count("\n") == 1 and not self.out
        return self.status == 2 and one_line and all(str(word) in self.err for word in words)


@pytest.fixture
def cli(capsys):
    """Run a `dstc` command in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run
