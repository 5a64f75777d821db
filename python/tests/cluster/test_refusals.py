"""What cannot work is refused before work starts, with its cause."""

import sys

JOB = "trimtab run $HERE/in -o $HERE/out --map 'touch $HERE/started; cat' $ON"


def refused(shell, command):
    said = shell.fails(command)
    assert not (shell.folder / "started").exists() and not (shell.folder / "out").exists()
    return said


def test_ray_is_missing(shell):
    shell.write("bare", f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')
    assert "install trimtab[ray]" in refused(shell, f"TRIMTAB_PYTHON=./bare {JOB}")
    assert "cannot be started" in refused(shell, f"TRIMTAB_PYTHON=./none {JOB}")


def test_nobody_listens_at_the_address(shell):
    said = refused(shell, f"ON='--cluster 127.0.0.1:9'; {JOB}")
    assert "cannot connect to Ray at 127.0.0.1:9" in said


def test_the_token_is_wrong_and_is_not_shown(shell):
    said = refused(shell, f"RAY_AUTH_TOKEN=not-the-token {JOB}")
    assert "token" in said.lower() and "not-the-token" not in said


def test_the_versions_differ(shell):
    shell.write("other/sitecustomize.py", "import ray\nray.__version__ = '2.0.0'\n")
    said = refused(shell, f"PYTHONPATH=other {JOB}")
    assert "Version mismatch" in said and "2.0.0" in said


def test_the_nodes_are_another_kind_of_machine(shell):
    assert "but this program is built for" in refused(shell, f"setarch linux32 {JOB}")


def test_the_nodes_cannot_see_the_input_or_the_output(shell):
    shell.write("own/in", "ours\n")
    hidden_input = shell.unseen(JOB.replace("$HERE/in", "in"))
    assert f"cannot see the input {shell.folder}/unseen/in" in refused(shell, hidden_input)
    shell.write("unseen/in", "another file\n")
    assert "another size or time" in refused(shell, hidden_input)
    said = refused(shell, shell.unseen(JOB.replace("$HERE/out", "out")))
    assert "cannot write the output out" in said
