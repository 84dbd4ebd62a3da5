import json
import re
import subprocess
import sys

from gnnformer.data.datasets.catalog import NAMES


def describe(*arguments):
    command = [sys.executable, "-m", "nas.describe", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def tables(folder, labels):
    rows = [f"n{i},{i * i % 11},{label}" for i, label in enumerate(labels)]
    (folder / "n.csv").write_text("\n".join(["id,size,kind", *rows]))
    (folder / "e.csv").write_text("source,target\nn0,n1\nn1,n2\nn0,nobody\n")
    return "--nodes", folder / "n.csv", "--edges", folder / "e.csv", "--label", "kind"


def test_with_no_graph_it_lists_the_names():
    assert [line.split()[0] for line in describe().stdout.splitlines()[1:]] == list(NAMES)


def test_json():
    facts = json.loads(describe("--dataset", "synthetic", "--homophily", 0.25, "--json").stdout)
    assert (facts["nodes"], facts["edges"], facts["edge_homophily"]) == (400, 1600, 0.25)


def test_it_shows_each_treatment_and_keeps_the_users_text_as_text(tmp_path):
    shown = describe(*tables(tmp_path, ["[bold]a", "\x1b[2Jb"] * 20)).stdout
    assert re.search(r"size +number, scaled +1", shown)
    assert re.search(r"splits +\d+ sealed", shown)
    assert "Dropped 1 edge" in shown and "[bold]a" in shown and "\x1b" not in shown


def test_too_few_labels_is_one_message_and_status_2(tmp_path):
    result = describe(*tables(tmp_path, ["a", "b", "", ""]))
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "label" in result.stderr


def test_help_imports_no_heavy_library():
    code = "import sys, nas.describe; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "scipy", "pyarrow", "torch"} & set(modules)
