"""Trying a job on a cluster: on a sample, and on the task that failed it."""

import pytest

#: Notes each line and its node, and fails at one line until a file is there.
CHECK = """#!/bin/sh
awk -v node="$NODE" '{ print node, $2 >> "seen" } $2 == 777 && system("[ -e mended ]") { exit 3 }'
"""

SCRIPT = """
import os, trimtab
trimtab.configure(cluster=os.environ["ADDRESS"], scratch=os.path.abspath("scratch"))

def check(number):
    with open("seen", "a") as seen:
        print(os.environ["NODE"], number, file=seen)
    assert number != 777 or os.path.exists("mended"), "unlucky"

"""


def lines_of_rerun(shell, command, cause):
    """Returns the numbers that the printed command sees, once its task is mended."""
    rerun = shell.fails(command).split("only that task again:\n")[1].strip()
    assert cause in shell.fails(rerun)
    assert "succeeded this time" in shell.prints(f"rm seen; touch mended; {rerun} 2>&1")
    assert not (shell.folder / "out").exists()
    seen = [line.split() for line in (shell.folder / "seen").read_text().splitlines()]
    assert {node for node, _ in seen} in ({"n0"}, {"n1"}, {"n2"})
    return [number for _, number in seen]


@pytest.mark.parametrize("step", ["--map", "--reduce"])
def test_a_commands_task_is_rerun_alone(shell, step):
    shell.write("check", CHECK)
    shell.prints("for n in $(seq 1000); do printf '%d\\t%d\\t%4000s\\n' $n $n; done > wide")
    command = f"trimtab run wide -o out {step} ./check --retries 0 $ON"
    seen = lines_of_rerun(shell, command, "exit status 3")
    assert "777" in seen and len(seen) < 700


def test_a_scripts_task_is_rerun_alone(shell):
    groups = "trimtab.from_items((n, ' ' * 4000) for n in range(1000)).group_pairs().persist()"
    shell.write("job.py", f"{SCRIPT}{groups}.reduce(lambda n, _: check(n)).write_jsonl('out')")
    seen = lines_of_rerun(shell, "python job.py", "unlucky")
    assert "777" in seen and len(seen) < 700


def test_a_compute_task_is_rerun_on_its_node(shell):
    task = "trimtab.Task(lambda: check(776 + int(os.environ['NODE'][1])), every_node=True)"
    shell.write("job.py", f"{SCRIPT}trimtab.compute([{task}]).result()")
    assert lines_of_rerun(shell, "python job.py", "unlucky") == ["777"]


def test_a_sample_is_the_first_records_whatever_the_nodes(shell):
    shell.prints("mkdir parts; split -n l/6 in parts/")
    first = shell.prints("head -n 50 in | trimtab count - -o - --key 1")
    assert shell.prints("trimtab count parts --key 1 --sample 50 -o out $ON") == first
    assert not (shell.folder / "out").exists()
    shell.write("job.py", f"{SCRIPT}trimtab.read_lines('parts').write_lines('out')")
    assert shell.prints("TRIMTAB_SAMPLE=50 python job.py") == shell.prints("head -n 50 in")
