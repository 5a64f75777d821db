"""A job on a cluster gives what it gives on one machine."""

import json
import shutil
import sys
import textwrap

from .conftest import wait_until


def same(shell, command):
    local, remote = (shell.prints(command.replace("$ON", flags)) for flags in ("", "$ON"))
    assert local and remote == local


def test_a_sort_that_spills_and_its_report(shell):
    shell.prints("for n in $(seq 20); do cat in; done > big")
    shell.prints(
        "trimtab sort big -o out --key 1 --memory 4M $ON; trimtab sort big -o here --key 1"
    )
    assert shell.prints("cat out/part* | cksum") == shell.prints("cat here/part* | cksum")
    nodes = shell.report()["nodes"]
    assert [node["name"] for node in nodes] == ["n0", "n1", "n2"]
    assert all(node["tasks"] >= 2 and node["received_bytes"] > 1e6 for node in nodes)
    assert "3 nodes" in shell.prints("trimtab report out")


def test_a_rust_program_from_a_pipe_to_a_pipe(shell):
    same(shell, "wordcount - - $ON < in")


def test_tables_and_malformed_rows(shell):
    shell.prints("{ echo k,v; tr '\\t' , < in; echo 1,2,3; } > in.csv")
    create = "trimtab table create in.csv -o table --key k --partitions 6 --overwrite"
    same(shell, f"{create} --malformed bad $ON; cat bad; trimtab sort table -o - --key v:int")


def test_programs_and_what_they_name_reach_nodes_that_cannot_see_them(shell):
    shell.write("own/helper.py", "def keep(line):\n    return line.startswith('1')\n")
    mapper = "import sys, helper\nsys.stdout.writelines(filter(helper.keep, sys.stdin))\n"
    shell.write("own/map.py", mapper)
    shell.write("own/the reducer", '#!/bin/sh\ngrep -F -f data/wanted; echo "$1$PASSED$SECRET"\n')
    shell.write("own/data/wanted", "123\n")
    job = f"""export NAMED=a PASSED=b
        [ -z "$ON" ] || export SECRET=kept
        trimtab run $HERE/in -o - --reducers 1 --ship data --pass-env PASSED $ON \\
            --map "{sys.executable} $PWD/map.py" --reduce '"./the reducer" $NAMED'"""
    remote = shell.prints(shell.unseen(job))
    assert remote.endswith("\nab\n") and remote == shell.prints("ON= " + shell.unseen(job))


def test_python_from_a_folder_that_nodes_cannot_see(shell):
    shell.write("own/tools/__init__.py", "def parity(n):\n    return n % 2\n")
    shell.write("own/late.py", "FACTOR = 3\n")
    script = """
        import os, sys, pathlib, tools, trimtab
        trimtab.configure(cluster=sys.argv[1] or None, scratch=os.environ["HERE"] + "/scratch")
        names, seen = trimtab.SideData(["even", "odd"]), trimtab.Counter("seen")
        def total(key, values):
            import late
            seen.add()
            yield names.get()[key], late.FACTOR * sum(values)
        kept = trimtab.from_items(range(50_000)).group_by(tools.parity).persist()
        print(sorted(kept.reduce(total).collect()))
        pathlib.Path("late.py").write_text("FACTOR = 50\\n")
        print(sorted(kept.reduce(total).collect()))
        rows = trimtab.read_csv("../in", names=["k", "v"], delimiter="\\t", types={"v": int})
        groups = rows.group_by("k", values="v")
        print(groups.join(groups.count().group_pairs()).filter(lambda row: row[0] == "7").collect())
        sums = groups.reduce(lambda k, frame: {"k": k, "n": frame.num_rows}, frame="arrow")
        print(sums.to_arrow().slice(0, 3).to_pylist())
        try:
            trimtab.from_items([0]).map(lambda n: 1 / n).collect(retries=0)
        except trimtab.Error as error:
            print(repr(error.__cause__), "1 / n" in str(error) or "ZeroDivision" in str(error))
    """
    shell.write("own/job.py", textwrap.dedent(script))
    remote = shell.prints(shell.unseen("python job.py $ADDRESS"))
    assert "ZeroDivisionError" in remote and remote == shell.prints(
        shell.unseen("python job.py ''")
    )


def test_compute_tasks_go_where_they_are_sent_by_priority_and_give_cpus_back(shell):
    script = """
        import json, os, time, ray, trimtab
        from trimtab import Task
        trimtab.configure(cluster=os.environ["ADDRESS"], scratch=os.path.abspath("scratch"))
        def where():
            return trimtab.current_task().node, os.environ["NODE"]
        def everywhere(nodes):
            return [Task(where, node=node.name) for node in nodes for _ in range(node.slots)]
        def hold():
            open(f"held-{os.getpid()}", "w").close()
            time.sleep(600)
        def wait_until(condition):
            while not condition():
                time.sleep(0.05)
        print(json.dumps(sorted(trimtab.compute(everywhere).result())))

        holding = trimtab.compute([Task(hold, node="n1") for _ in range(2)])
        wait_until(lambda: len([name for name in os.listdir() if "held-" in name]) == 2)
        naps = [Task(lambda: (time.time(), time.sleep(0.2))[0], node="n1")] * 2
        low, high = trimtab.compute(naps, priority=1), trimtab.compute(naps, priority=2)
        wait_until(lambda: low.tasks() and high.tasks())
        holding.cancel()
        assert min(high.result()) < min(low.result())

        ray.init(address=os.environ["ADDRESS"])
        wait_until(lambda: ray.available_resources().get("CPU") == 6)
        pin = [{"trimtab/node": "n1"}, {"trimtab/node": "n2"}]
        taken = ray.util.placement_group([{"CPU": 1}, {"CPU": 2}], bundle_label_selector=pin)
        wait_until(lambda: "CPU" in (free := ray.available_resources()) and free["CPU"] == 3)
        print(json.dumps(sorted(trimtab.compute(everywhere).result())))
    """
    shell.write("job.py", textwrap.dedent(script))
    first, second = map(json.loads, shell.prints("python job.py").splitlines()[-2:])
    assert first == [[name, name] for name in ("n0", "n0", "n1", "n1", "n2", "n2")]
    assert second == [[name, name] for name in ("n0", "n0", "n1")]


def test_a_hot_key_is_chopped_and_a_slow_node_stolen_from(shell):
    shell.write("slow", "BEGIN { $| = 1 } select undef, undef, undef, 0.001 if $ENV{NODE} eq 'n2'")
    job = "trimtab run in --chop concat --order-by 2:int:desc --reduce 'perl -p slow'"
    said = shell.prints(f"{job} -o out $ON 2>&1; {job} -o here -q")
    assert "chopped" in said
    assert shell.prints("cat out/part* | cksum") == shell.prints("cat here/part* | cksum")
    assert any(attempt["is_stolen"] for attempt in shell.report()["stages"][1]["attempts"])


def test_a_second_pass_reads_from_the_nodes_caches(shell):
    # A file that has changed in the last three seconds is not cached.
    shell.prints("mkdir mount; for n in $(seq 10); do cat in; done > mount/big; sleep 3.1")
    job = "trimtab count mount --key 1 --remote mount --cache cache --group-blocks 4 $ON"
    shell.prints(f"{job} -o first; {job} -o out")
    assert shell.prints("cat out/part*") == shell.prints("trimtab count mount --key 1 -o -")
    first, second = (shell.report(name)["reads"] for name in ("first", "out"))
    assert len(first) == 3 and any(node["cached_bytes"] and node["local_tasks"] for node in second)


def test_what_all_nodes_are_told_may_be_large(shell):
    # So many names that the list of inputs goes through Ray's object store.
    shell.prints("mkdir many; split -a 4 -l 30 in many/a-name-that-is-long-")
    assert shell.prints("trimtab count many -o - --key 1 $ON") == shell.prints(
        "trimtab count in -o - --key 1"
    )


def test_a_node_that_joins_during_a_job_gets_work(shell, nodes):
    shell.prints("mkdir parts; split -n l/6 in parts/")
    script = 'select undef, undef, undef, 0.02 unless -e "n3"; open F, ">$ENV{NODE}"'
    shell.write("mark", script)
    job = shell.start("trimtab run parts -o out --map 'perl -p mark' $ON")
    wait_until(lambda: (shell.folder / "n0").exists())
    nodes.add("n3")
    shell.finish(job)
    assert shell.prints("cat out/part*") == shell.prints("cat in")
    assert "n3" in [node["name"] for node in shell.report()["nodes"]]


def test_a_unit_is_submitted_to_the_cluster(shell):
    shutil.copy(shell.prints("command -v wordcount").strip(), shell.folder / "own")
    shell.write("own/scripts/shout", "#!/bin/sh\ntr a-z A-Z\n")
    job = """export TRIMTAB_UNIT_STORE=$PWD/units XDG_CACHE_HOME=$PWD/cache
        trimtab unit deploy words:1 wordcount scripts
        trimtab submit --cluster $ADDRESS words wordcount $HERE/in $HERE/out
        trimtab submit --cluster $ADDRESS words run $HERE/in -o $HERE/loud --map shout"""
    shell.prints(shell.unseen(job))
    assert len(shell.report()["nodes"]) > 1
    assert shell.prints("cat out/part*") == shell.prints("wordcount in -")
    assert shell.prints("cat loud/part*") == shell.prints("tr a-z A-Z < in")


def test_a_streaming_job_takes_its_files_along(shell):
    shell.write("own/map.sh", "#!/bin/sh\ngrep -F -f wanted\n")
    shell.write("own/wanted", "123\n")
    job = "trimtab streaming -files map.sh,wanted -input $HERE/in -mapper map.sh -reducer cat"
    job += " -numReduceTasks 3 -output $HERE"
    shell.prints(shell.unseen(f"{job}/here; TRIMTAB_CLUSTER=$ADDRESS {job}/out"))
    assert len(shell.report()["nodes"]) > 1
    assert shell.prints("cd out; cksum part*") == shell.prints("cd here; cksum part*")


def test_a_shared_file_that_a_command_names_is_written_in_place(shell):
    shell.write("own/log", '#!/bin/sh\ntee -a "$1"\n')
    shell.write("shared", "")
    shell.prints(shell.unseen('trimtab run $HERE/in -o - --map "./log $HERE/shared" $ON'))
    assert (shell.folder / "shared").stat().st_size == (shell.folder / "in").stat().st_size
