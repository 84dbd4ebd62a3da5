"""What a column is taken for, how it is scaled, and that a stored reading holds."""

import datetime

import numpy as np
import pandas as pd
import pytest
from frames import entry, features, nodes, read
from hypothesis import given
from hypothesis import strategies as st

from gnnformer.data.features.scales import apply_scale, fit_scale
from gnnformer.errors import InputError

N = 120
RANDOM = np.random.default_rng(1)
VECTORS = RANDOM.normal(size=(N, 4)).round(3)
DAYS = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(900, size=N), "D"))
AMOUNTS = RANDOM.integers(1001, 99_000, N)
CLEAN = {
    "number": [str(a) for a in VECTORS[:, 0]],
    "thousands": [f"{a:,}" for a in AMOUNTS],
    "boolean": [["no", "yes"][a % 2] for a in AMOUNTS],
    "letters": ["FT"[a % 2] for a in AMOUNTS],
    "date": list(DAYS.dt.strftime("%d/%m/%Y")),
    "vector": [str(v) for v in VECTORS.tolist()],
}


def put(cells, rows, value):
    return [value if row in rows else cell for row, cell in enumerate(cells)]


@pytest.mark.parametrize("kind", CLEAN)
@pytest.mark.parametrize("rows", [range(7, 8), range(0, N, 4)], ids=["one", "a quarter"])
def test_odd_cells_are_gaps_and_leave_the_kind_alone(tmp_path, kind, rows):
    odd = read(tmp_path, nodes(x=put(CLEAN[kind], rows, "ask Bob")))
    gaps = read(tmp_path, nodes(x=put(CLEAN[kind], rows, "")))
    np.testing.assert_array_equal(odd.features, gaps.features)
    assert np.flatnonzero(features(odd, "x")[:, -1]).tolist() == list(rows)
    assert f"line {rows[0] + 2}, column 'x'" in odd.notes[0]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (put(map(str, AMOUNTS), [3], "0123"), "number"),
        (put(map(str, AMOUNTS % 5), [3], "no"), "number"),
        ([f"{a % 12 * 900:05}" for a in AMOUNTS], "category"),
        (["1", "2", "3", "1", "A", "B"] * 20, "category"),
        (["F", "F", "M"] * 40, "category"),
        (["yes", "no", "yes", "no", "often", "once"] * 20, "category"),
        ([f"{2000 + a % 24}-{a % 24 + 1:02}" for a in AMOUNTS], "category"),
        ([str([a % 11, a % 13, a % 17, a % 19][: 2 + a % 3]) for a in AMOUNTS.tolist()], "text"),
    ],
)
def test_the_kind_of_a_doubtful_column(tmp_path, cells, kind):
    assert entry(read(tmp_path, nodes(x=cells)), "x")["kind"] == kind


@pytest.mark.parametrize(
    "write",
    [
        str,
        repr,
        lambda v: str(list(v)),
        lambda v: str(tuple(v.tolist())),
        lambda v: "|".join(map(str, v)),
        lambda v: "{" + ",".join(map(str, v)) + "}",
        lambda v: f"tensor({v.tolist()}, dtype=torch.float64)",
        lambda v: f"(5,[0,1,3,4],{v.tolist()})" if v[0] > 0 else str(np.insert(v, 2, 0)),
    ],
)
def test_vectors_as_programs_print_them(tmp_path, write):
    graph = read(tmp_path, nodes(x=[*map(write, VECTORS)]))
    np.testing.assert_allclose(graph.features, read(tmp_path, nodes(x=CLEAN["vector"])).features)


@pytest.mark.parametrize(
    "gap", ["[]", "[nan, nan, nan, nan]", "[None, None, None, None]", "0", "..."]
)
def test_a_missing_vector_is_a_gap(tmp_path, gap):
    graph = read(tmp_path, nodes(x=put(CLEAN["vector"], [5], gap)))
    assert features(graph, "x")[5].tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (put(CLEAN["vector"], [5], "[1.5, 2, 3]"), "line 7, column 'x' holds 3 numbers.* hold 4"),
        (put(CLEAN["vector"], [5], "[1.5, inf, 3, 4]"), "line 7, column 'x' holds an infinite"),
        ([f"[{a} {b} ... {c} {d}]" for a, b, c, d in VECTORS], "line 2, column 'x'.*cut short"),
    ],
)
def test_a_broken_vector_is_refused_with_its_line(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, nodes(x=cells))


@pytest.mark.parametrize("form", ["%d/%m/%y", "%d-%b-%y", "%m/%d/%y 00:00"])
@pytest.mark.parametrize(
    ("name", "years"),
    [("x", (-90, -20)), ("x", (-60, 0)), ("x", (-3, 30)), ("birth date", (-98, -70))],
)
def test_two_digit_years_keep_their_order(tmp_path, form, name, years):
    days = np.random.default_rng(0).integers(*np.multiply(years, 365), N)
    dates = [datetime.date.today() + datetime.timedelta(int(day)) for day in days]
    whole = read(tmp_path, nodes(**{name: dates}))
    short = nodes(**{name: [date.strftime(form) for date in dates]})
    np.testing.assert_array_equal(read(tmp_path, short).features, whole.features)
    np.testing.assert_array_equal(read(tmp_path, short, whole).features, whole.features)


def test_type_settles_the_kind(tmp_path):
    frame = nodes(grade=AMOUNTS % 4, store_id=AMOUNTS % 9, mixed=["1", "2", "A", "B", "C"] * 24)
    graph = read(tmp_path, frame, type=("Grade=category", "store_id=number", "mixed=number"))
    assert [each["kind"] for each in graph.encoding["columns"]] == [
        *("number", "category", "number", "number")
    ]
    np.testing.assert_array_equal(read(tmp_path, frame, graph).features, graph.features)
    with pytest.raises(InputError, match="--type cannot change"):
        read(tmp_path, frame, graph, type=("grade=number",))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["noise"], "COLUMN=KIND"),
        (["noise=numbr"], "Did you mean 'number'"),
        (["nois=number"], "Did you mean 'noise'"),
        (["noise=date"], "line 2.*is a date"),
        (["label=text"], "no feature"),
        (["noise=text", "noise=number"], "both text and number"),
    ],
)
def test_a_wrong_type_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, nodes(), type=options)


MONTHS = [f"0{1 + a % 3}/0{4 + a % 5}/2024" for a in AMOUNTS]


@pytest.mark.parametrize("count", [1, 3 * N])
@pytest.mark.parametrize(
    ("cells", "options", "new"),
    [
        (CLEAN["thousands"], {"decimal": "point"}, "1,5"),
        (CLEAN["thousands"], {}, "1,5"),
        (put(map(str, AMOUNTS % 900), [9], "1,234"), {}, "1,5"),
        (MONTHS, {"date_order": "dmy"}, "12/25/2024"),
        (CLEAN["boolean"], {}, "1"),
        ([f"{a % 28 + 1}/03/{55 + a % 45}" for a in AMOUNTS], {}, "25/03/30"),
    ],
)
def test_no_new_cell_changes_a_stored_reading(tmp_path, cells, options, new, count):
    graph = read(tmp_path, nodes(x=cells), **options)
    grown = read(tmp_path, nodes(N + count, x=cells + [new] * count), graph, **options)
    np.testing.assert_array_equal(features(grown, "x")[:N], features(graph, "x"))


@pytest.mark.parametrize(
    ("cells", "options", "again"),
    [
        (CLEAN["thousands"], {"decimal": "point"}, [f"{a:,}".replace(",", ".") for a in AMOUNTS]),
        ([f"{a / 1000:.3f}" for a in AMOUNTS], {}, CLEAN["thousands"]),
        (CLEAN["date"], {}, DAYS.dt.strftime("%m/%d/%y")),
        (MONTHS, {"date_order": "dmy"}, [f"{m[3:5]}/{m[:2]}/2024" for m in MONTHS]),
        (AMOUNTS % 2, {}, CLEAN["boolean"]),
        (CLEAN["boolean"], {}, AMOUNTS % 2 * 1.0),
    ],
)
def test_a_table_saved_whole_in_another_dialect_reads_alike(tmp_path, cells, options, again):
    graph = read(tmp_path, nodes(x=cells), **options)
    other = read(tmp_path, nodes(x=again), graph, sep=";", **options)
    np.testing.assert_allclose(other.features, graph.features, atol=1e-6)


def scaled(numbers):
    out = np.empty(len(numbers), np.float32)
    apply_scale(numbers, fit_scale(numbers), out)
    return out


SHAPES = {
    "normal": lambda random: random.normal(size=500),
    "years": lambda random: random.integers(1990, 2024, 500).astype(float),
    "ratings": lambda random: random.integers(1, 6, 500).astype(float),
    "heavy": lambda random: random.lognormal(0, 3, 500),
    "counts": lambda random: random.zipf(1.7, 500) - 1.0,
    "mostly zero": lambda random: random.lognormal(0, 2, 500) * (random.random(500) < 0.15),
    "two values": lambda random: random.integers(2, size=500).astype(float),
}


@given(st.sampled_from(list(SHAPES)), st.integers(0, 999), st.floats(-200, 20))
def test_the_unit_makes_no_difference(shape, seed, power):
    numbers = SHAPES[shape](np.random.default_rng(seed))
    np.testing.assert_allclose(scaled(numbers * 10**power), scaled(numbers), atol=1e-4)


@given(
    shape=st.sampled_from(["normal", "years", "ratings", "two values"]),
    seed=st.integers(0, 999),
    placeholder=st.sampled_from([-999, 99_999, 1e30]),
    count=st.sampled_from([1, 5, 100]),
)
def test_placeholders_do_not_flatten_the_rest(shape, seed, placeholder, count):
    numbers = SHAPES[shape](np.random.default_rng(seed))
    rest = scaled(np.append(numbers, [placeholder] * count))[:500]
    assert rest.std() > 0.45 and np.corrcoef(rest, numbers)[0, 1] > 0.9


def test_scattered_outliers_do_not_flatten_the_rest():
    random = np.random.default_rng(0)
    years = random.integers(1990, 2024, 20_000).astype(float)
    assert scaled(np.append(years, random.uniform(0, 1e7, 200)))[:20_000].std() > 0.5
