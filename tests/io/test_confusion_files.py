import csv

import numpy as np
import pytest
from numpy.testing import assert_allclose

from s4tc_jax.errors import InputError
from s4tc_jax.io.confusion import read_confusion, write_csv


def read(folder, text, encoding="utf-8"):
    (folder / "c.csv").write_bytes(text.encode(encoding))
    return read_confusion(folder / "c.csv").counts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "0.9,0.1\n0.25,0.75",
        "9e-1 1e-1\n  2.5e-1   7.5e-1\n",
        "0,9;0,1\r\n0,25;0,75\r\n",
        '"0,9","0,1"\n"0,25","0,75"',
        "sep=;\n90 %;10 %\n25 %;75 %",
        "sky,road\n0.9,0.1\n0.25,0.75",
        "sky\t0,9\t0,1\nroad\t0,25\t0,75",
        'true/seen,"sky; blue",road\n"sky; blue",0.9,0.1\nroad,0.25,0.75',
        ",café,road\ncafe\u0301,0.9,0.1\nroad,0.25,0.75",
        ",0,255\n0,0.9,0.1\n255,0.25,0.75",
        ",10,2\n10,0.75,0.25\n2,0.1,0.9",
        ",road,sky\nsky,0.1,0.9\nroad,0.75,0.25",
        "0,1\n0.9,0.1\n0.25,0.75",
        "0,255\n0.9,0.1\n0.25,0.75",
        "3,0.9,0.1\n7,0.25,0.75",
        '"sky" "road"\n"sky" 0.9 0.1\n"road" 0.25 0.75',
        "Results;;;\n;;;\n;0,9;0,1;\n;0,25;0,75;\n;;;",
    ],
)
def test_forms(tmp_path, text, encoding):
    assert_allclose(read(tmp_path, text, encoding), [[0.9, 0.1], [0.25, 0.75]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('"1,234",5\n6,7', "thousands"),
        ("1.234;5\n6;7", "thousands"),
        ("1 234;5\n6;7", "thousands"),
        ("1,234,5\n6,7", "2 rows|not a number"),
        ("5,-1\n2,7", "negative"),
        ("5,\n2,7", "not a number"),
        ("5,nan\n2,7", "not a number"),
        (",1,2\n3,4,5\n6,7,8", "first cell"),
        ("0,0,1\n0,8,2\n1,3,7", "class numbers"),
        ("8,2,10\n3,7,10\n11,9,20", "totals"),
        (",a,b\na,8,2\nc,3,7", "'b' needs"),
        ("8,2,10\n3,7,10", "totals in its last column"),
        ("8,2\n3,7\n11,9", "totals in its last row"),
        (",a,b\na,8,2\nb,3,7\nprecision,0.7,0.8", "'precision' needs"),
        ("8,2,1", "1 rows of 3"),
        ("90%,0.1\n0.2,0.8", "percentages"),
        ("0,9;0.1\n0.2;0.8", "decimal"),
        ("0,0\n0,0", "zero"),
        ("a,b\nc,d", "number"),
        ("", "no table"),
    ],
)
def test_doubt_is_a_message(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"c\.csv.*({message})"):
        read(tmp_path, text)


@pytest.mark.parametrize("tall", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "9,4,1,2\n2,7,8,3",
        ",0,1,2,3\n0,9,4,1,2\n1,2,7,8,3",
        "true,30,10,20,40\n5,8,2,7,3\n2,1,9,4,2",
        "w,x,y,z\n9,4,1,2\n2,7,8,3",
        "sky,9,4,1,2\nroad,2,7,8,3",
        "true,w,x,y,z\nsky,9,4,1,2\nroad,2,7,8,3",
    ],
)
def test_rectangular_forms(tmp_path, text, tall):
    cells = np.array([line.split(",") for line in text.split()])
    expected = np.array([[9, 4, 1, 2], [2, 7, 8, 3]])
    text = "\n".join(map(",".join, cells.T if tall else cells))
    assert_allclose(read(tmp_path, text), expected.T if tall else expected)


@pytest.mark.parametrize("seed", range(20))
def test_round_trip_with_an_empty_row(tmp_path, seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 13)
    matrix = rng.integers(0, 5000, (n, n)) if seed % 2 else rng.random((n, n))
    matrix[rng.integers(n)] = 0
    write_csv(tmp_path / "c.csv", [["", *range(n)], *([i, *row] for i, row in enumerate(matrix))])
    assert_allclose(read_confusion(tmp_path / "c.csv").counts, matrix)


def test_text_stays_text(tmp_path):
    write_csv(tmp_path / "t.csv", [["=1+1", " @a", "-b", "é, c", -1.5]])
    with (tmp_path / "t.csv").open(encoding="utf-8") as file:
        assert next(csv.reader(file)) == ["'=1+1", "' @a", "'-b", "é, c", "-1.5"]
