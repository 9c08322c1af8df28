import importlib.metadata
import re

import pytest
import typer

from seqmill.cli.main import app

COMMANDS = typer.main.get_command(app).commands


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_an_example_that_uses_its_own_options(cli, name):
    (example,) = re.findall(rf"Example: seqmill {name} (.*)", cli(name, "--help").stdout)
    options = {each for parameter in COMMANDS[name].params for each in parameter.opts}
    assert set(re.findall(r"(?<= )--?[\w-]+", example)) <= options


def test_the_version_is_that_of_the_package(cli):
    assert cli("--version").stdout == f"seqmill {importlib.metadata.version('seqmill')}\n"
