"""What predict refuses in a later table, and the honest changes that it lets pass."""

import numpy as np
import pandas as pd
import pytest
from frames import nodes, read

from gnnformer.data.features.changes import require_same_columns
from gnnformer.errors import InputError

N = 200


def table(seed, count=N):
    random = np.random.default_rng(seed)
    return nodes(
        count,
        seed=seed,
        age=random.integers(18, 70, count),
        heat=random.normal(12, 8, count).round(1),
        spent=random.lognormal(3, 2, count).round(2),
        refund=random.exponential(9, count).round(2) * (random.random(count) < 0.15),
        seen=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(99, size=count), "D"),
        paid=random.integers(2, size=count),
        plan=random.choice(["basic", "plus", "pro"], count),
        town=[f"t{t}" for t in random.zipf(1.3, count)],
    )


BEFORE = table(0)
NEW = table(1, 3 * N).assign(id=[f"new{i}" for i in range(3 * N)])


@pytest.fixture(scope="module", params=["with probes", "without, as in format 1"])
def check(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("changes")
    graph = read(folder, BEFORE)
    if request.param != "with probes":
        for entry in graph.encoding["columns"]:
            entry |= {"probes": {}} if "probes" in entry else {"unmatched": None}

    def check(frame):
        later = read(folder, frame, graph)
        require_same_columns(later.encoding, later, graph.ids)
        return later.num_nodes

    check.has_probes = request.param == "with probes"
    return check


CHANGES = {
    "months": ("age", BEFORE["age"] * 12),
    "Fahrenheit": ("heat", (BEFORE["heat"] * 1.8 + 32).round(1)),
    "Kelvin": ("heat", BEFORE["heat"] + 273.15),
    "cents": ("spent", BEFORE["spent"] * 100),
    "thousands": ("spent", BEFORE["spent"] / 1000),
    "sparse": ("refund", BEFORE["refund"] * 100),
    "percent": ("paid", BEFORE["paid"] * 100),
    "emptied": ("age", ""),
    "respelled": ("plan", BEFORE["plan"].str[:2]),
    "all towns": ("town", BEFORE["town"] + " city"),
}


@pytest.mark.parametrize(("name", "cells"), CHANGES.values(), ids=CHANGES)
def test_a_changed_column_is_named(check, name, cells):
    with pytest.raises(InputError, match=f"trained: '{name}' [^;]*--force"):
        check(BEFORE.assign(**{name: cells}))


def test_probes_show_finer_changes(check):
    finer = BEFORE.assign(spent=(BEFORE["spent"] * 1.61).round(2))
    if check.has_probes:
        with pytest.raises(InputError, match=r"'spent' is on another scale.*'plan'.*'pro'"):
            check(finer.replace("pro", "professional"))
    else:
        assert check(finer) == N


@pytest.mark.parametrize(
    ("name", "cells"), [("age", NEW["age"] * 365), ("plan", NEW["plan"].str[:2])]
)
def test_new_nodes_alone_in_another_form_are_refused(check, name, cells):
    with pytest.raises(InputError, match=f"'{name}'.*new nodes"):
        check(pd.concat([BEFORE, NEW.assign(**{name: cells})]))


HONEST = {
    "the same": BEFORE[::-1],
    "grown": pd.concat([NEW, BEFORE]),
    "a young cohort": pd.concat([BEFORE, NEW.assign(age=18, spent=0.01, plan="trial", town="new")]),
    "a hot cohort": pd.concat([BEFORE, NEW.assign(heat=NEW["heat"] + 100)]),
    "the young have left": BEFORE[BEFORE["age"] > 42],
    "a plan has left": BEFORE[BEFORE["plan"] != "pro"],
    "measured anew": table(7),
    "a year on": BEFORE.assign(
        age=BEFORE["age"] + 1,
        spent=BEFORE["spent"] * 1.05 + NEW["spent"][:N] / 10,
        seen=BEFORE["seen"] + pd.Timedelta(days=365),
        plan=BEFORE["plan"].mask(BEFORE["age"] < 28, "student"),
    ),
}


@pytest.mark.parametrize("frame", HONEST.values(), ids=HONEST)
def test_honest_changes_pass(check, frame):
    assert check(frame) == len(frame)
