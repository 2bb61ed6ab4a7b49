import openpyxl
import pytest

from bmodel.files import read_data
from bmodel.grammar.errors import ModelError

CLEAN = "site,dose,n\nZürich,0.5,1200\nNew York,NA,3\nbern,-2.25,4\n"
EXPECTED = {"site": ["Zürich", "New York", "bern"], "dose": [0.5, None, -2.25], "n": [1200, 3, 4]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   ").replace("New York", '"New York"'),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "separator line": f"sep=;\n{EUROPEAN}",
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": f"Field trial,,\nYear,2020,\n,,\n{CLEAN}",
    "comments": f"# a, b, c, d\n{CLEAN}# the end\n",
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "footnote": f"{CLEAN}\nMeasured in May,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "row names": "".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())),
    "minus sign": CLEAN.replace("-", "\u2212"),
    **{f"NA as {na!r}": CLEAN.replace("NA", na) for na in ["", ".", "#N/A", "n/a", "None", "?"]},
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
def test_variant_reads_as_the_clean_file(save, values_in, variant, name):
    assert values_in(save(VARIANTS[variant], name)) == EXPECTED


def test_labels_are_sorted_as_in_r_and_rows_know_their_lines(save):
    path = save(f"A title\n\n{CLEAN}".replace("bern", "\nbern"), "t.csv")
    site = read_data(path).variables["site"]
    assert (site.values.tolist(), site.labels) == ([3, 2, 1], ("bern", "New York", "Zürich"))
    assert (site.origin, site.lines.tolist()) == (str(path), [4, 5, 7])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("y[,1],y[,2]\n1,2\n3,4\n", {"y": [[1, 2], [3, 4]]}),
        ("y[,1],y[,2]\nb,a\nc,b\n", {"y": [["b", "a"], ["c", "b"]]}),
        ("Title\ny\n1,5\n2\n", {"y": [1.5, 2]}),
        ('y\n1\n""\n#N/A\n2\n', {"y": [1, None, None, 2]}),
        ("home town\nNew York\nBern\n", {"home.town": ["New York", "Bern"]}),
        ('"x" "y"\n"1" 5 6\n', {"x": [5], "y": [6]}),
        ("# x y\n5 6\n", {"x": [5], "y": [6]}),
        ("# Scores, simulated\n# with mean 12 and sd 3.\ny\n11\n14\n", {"y": [11, 14]}),
        ("# Two things measured\n#\nx y\n5 6\n", {"x": [5], "y": [6]}),
        ("ok,sex\nTRUE,F\nfalse,F\n", {"ok": [1, 0], "sex": ["F", "F"]}),
        ("id,arm\n1_1,None\n1_2,Drug\n", {"id": ["1_1", "1_2"], "arm": ["None", "Drug"]}),
        ("gene,g\nAA,e\u0301\nAa,\u00e9\n", {"gene": ["AA", "Aa"], "g": ["é", "é"]}),
    ],
)
def test_table(save, values_in, text, expected):
    assert values_in(save(text, "t.csv")) == expected


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ("1", "oops", "x[2] is 'oops'"),
        ("1", "<5", "line 3"),
        ("12%", "5%", "not a number"),
        ("01/02/2024", "03/02/2024", "a date"),
        ("1.234", "2.345", "ambiguous"),
        ("Male", "male", "both 'male' and 'Male'"),
    ],
)
def test_a_doubtful_column_is_an_error_only_if_used(save, first, second, words):
    variables = read_data(save(f"x;y\n{first};1\n{second};2\n", "t.csv")).variables
    assert words in variables["x"].problem.message
    assert (variables["y"].values.tolist(), variables["y"].problem) == ([1, 2], None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2\n3,4\n", "no header"),
        ("x,y\n1,2\n1,5,2\n", "line 3, has 3 cells"),
        ("x,y\n1,2\n3\n", "line 3, has 1 cell"),
        ("x\n1\n\n2\n", "line 3, is empty"),
        ("g,y\na,1\nb,2\nTotal,3\n", "summary"),
        ('x,y\n"1,2\n3,4\n', "never closed"),
        ("x,x\n1,2\n", "given twice"),
        ("\n", "empty"),
    ],
)
def test_an_ambiguous_table_is_refused(save, values_in, text, words):
    with pytest.raises(ModelError, match=words):
        values_in(save(text, "t.csv"))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Trial"], [], ["g", "y", "z"], ["b", 0.1, 1], [], ["a", None, "#DIV/0!"]]:
        book.active.append(row)
    book.active.append([None, 2, 3])
    book.active.merge_cells("A6:A7")
    book.create_sheet("Empty")
    book.save(tmp_path / "t.xlsx")
    g, y, z = read_data(tmp_path / "t.xlsx").variables.values()
    assert (g.values.tolist(), g.labels, g.lines.tolist()) == ([2, 1, 1], ("a", "b"), [4, 6, 7])
    assert str(y.values.tolist()) == "[0.1, nan, 2.0]"
    assert "#DIV/0!" in z.problem.message


@pytest.mark.parametrize(
    "text",
    [
        '"k[,1]"\tarm[]\n4\tlow\n6\thigh dose\nEND\t\n',
        'k[,1] arm\n4 low\n6 "high dose"\nEND\n',
        '"k[,1]",arm[]\n4,low\n6,high dose\nEND,\n',
        "k[,1];arm[]\n4;low\n6;high dose\nEND;\n",
    ],
)
def test_a_rectangular_file_from_a_spreadsheet_is_read_up_to_its_end(text, save, values_in):
    assert values_in(save(text)) == {"k": [[4], [6]], "arm": ["low", "high dose"]}
