"""Files as other programs and people write them: the right value, or the line and the way out."""

import re

import numpy as np
import pytest
import scipy.sparse

import sievegrad as sg


@pytest.fixture
def write(tmp_path):
    def write(text, name="file.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def entries(x):
    x = x.to_sparse(layout=sg.sparse_coo)
    return dict(zip(map(tuple, x.indices().t().tolist()), x.values().tolist(), strict=True))


WEIGHTED = {
    "pandas with its index": (",source,target,weight\n0,0,2,0.5\n1,2,1,3.0\n", {}),
    "pandas without names": (",0,1,2\n0,0,2,0.5\n1,2,1,3.0\n", {"weight": "2"}),
    "pandas without names or index": ("0,1,2\n0,2,0.5\n2,1,3\n", {"header": True, "weight": "2"}),
    "R": ('"","from","to","weight"\n"1",0,2,0.5\n"2",2,1,3\n', {}),
    "R from a matrix": ('"","V1","V2","V3"\n"1",0,2,0.5\n"2",2,1,3\n', {"weight": "V3"}),
    "Gephi": (
        'Source,Target,Type,Id,Label,timeset,Weight\n0,2,Directed,0,"a, ""b"" #1",,0.5\n'
        "2,1,Directed,1,,,3\n",
        {},
    ),
    "KONECT": ("% asym posweighted\n% 2 3 3\n0 2  0.5\t1082040961\n2 1 3\t1082155839\n", {}),
    "SNAP": ("# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\tSign\n0\t2\t0.5\n2\t1\t3\n", {}),
    "NetworkX": ("0 2 {'to': {'weight': 9}, 'weight': 0.5}\n2 1 {'weight': np.int64(3)}\n", {}),
    "NetworkX by key": ("0,2,{'c': '#f, \\'', 'km': 0.5}\n2,1,{'km': 3}\n", {"weight": "km"}),
    "NumPy": ("# dst,src,weight\n2.000e+00,0.000e+00,5e-01\n1.000e+00,2.000e+00,3\n", {}),
    "a comment on the ends": ("# target source\n2 0 0.5\n1 2 3\n", {}),
    "a sentence on the ends": ("% Format: target -> source\n2 0 0.5\n1 2 3\n", {}),
    "a column named #": ("#,source,target,w\n1,0,2,0.5\n2,2,1,3\n", {}),
    "Excel": ("\ufeffsep=;\r\nFrom;To;Weight;\r\n0;2;0.5;\r\n2;1;3;\r\n;;;\r\n", {}),
    "the target first": ("ToNodeId,from_node,value\n2,0,0.5\n1,2,3\n", {}),
    "the second first": ("node2 node1 w\n2 0 0.5\n1 2 3\n", {}),
    "an id for a node": ("id,friend,w\n0,2,0.5\n2,1,3\n", {}),
    "an interval": ("u,v,start,end,w\n0,2,5,6,0.5\n2,1,7,8,3\n", {}),
    "a time for a weight": ("src,dst,weight,Time\n0,2,9,0.5\n2,1,9,3\n", {"weight": "time"}),
    "ends by name": (
        "year,item,user,rating\n9,2,0,0.5\n9,1,2,3\n",
        {"source": "user", "target": "item", "weight": "rating"},
    ),
    "names for the columns": ("9,0.5,0,2\n9,3,2,1\n", {"columns": ["time", "w", "from", "to"]}),
    "counts first": ("3 2\n0 2 0.5\n2 1 3\n", {"header": True, "columns": "u,v,w"}),
}


@pytest.mark.parametrize("text, options", WEIGHTED.values(), ids=WEIGHTED)
def test_weighted_edge_lists(write, text, options):
    assert entries(sg.io.read_edges(write(text), **options)) == {(0, 2): 0.5, (2, 1): 3}


@pytest.mark.parametrize(
    "text, options",
    [
        ("Source,Target,Type,Id,Label\n0,2,Directed,0,\n2,1,Directed,1,\n", {}),
        ("0 2 {}\n2 1 {}\n", {}),
        ("0 2 {'a': 1, 'b': 2}\n2 1 {}\n", {"weighted": False}),
        ("0 2 1 1082040961\n2 1 1 1082155839\n", {"weighted": False}),
        ("0 2 0.5\n2 1\n", {"weighted": False}),
        ("# src dst time\n0 2 1082040961\n2 1 1082155839\n", {"weighted": False}),
        ("\t0\t2\n\t2\t1\n", {}),
        ("col,row\n2,0\n1,2\n", {}),
        ("3 2\n0 2\n2 1\n", {"header": True}),
    ],
)
def test_unweighted_edge_lists(write, text, options):
    assert entries(sg.io.read_edges(write(text), **options)) == {(0, 2): 1, (2, 1): 1}


NAMED = {"return_names": True}


@pytest.mark.parametrize(
    "text, options, line, said",
    [
        ("0 3 4 5\n1 4 5 6\n", {}, 1, "adjacency list"),
        ("0 3\n1 4 5\n", {"weighted": False}, 2, "adjacency list"),
        ("3 2\n0 2\n2 1\n", {}, 1, "counts"),
        ("2 3 2\n1 3 0.5\n2 1 3\n", {}, 1, "counts"),
        ('"1,200","1,300"\n0,1\n', {}, 1, "'1,200'"),
        ('0,1\n"2,3\n', {}, 2, "not closed"),
        ('0,1\n"2"3,4\n', {}, 2, "'3,4'"),
        ("0,1\n1.23457E+06,2\n", {}, 2, "lost its last digits"),
        ("a,b,1\n1.2E+15,b,2\n", NAMED, 2, "lost its last digits"),
        ("1\t2\n0\t\t5\n", {"weighted": False}, 2, "no node in field 2"),
        ("1\t2\n\t0\t5\n", {}, 2, "no node in field 1"),
        ("0 1 2\n1 0 -1e400\n", {}, 2, "'-1e400'"),
        ("id,friend,score\n0,1,2\n", {}, 1, "source="),
        ("year,user,item\n9,0,1\n", {"weighted": False}, 1, "source="),
        ("from,to,weight,value\n0,1,2,3\n", {}, 1, "weight="),
        ("from,to,sign\n0,1,+\n", {}, 2, "'sign'"),
        ("0,1,2\n", {"weight": "sign"}, 1, "'sign'"),
        ("from,to\n0,1\n", {"weight": "to", "target": "to"}, 1, "twice"),
        ("# src dst time\n0 1 1082040961\n", {}, 2, "'time'"),
        ('"from" "to"\n"1" 5 6\n', {"weighted": False}, 2, "row names"),
        ("from to weight time\n0 1 1082040961\n", {}, 2, "4 columns"),
        ("0 1 {}\n1 2 {'weight': 2}\n", {}, 2, "every edge"),
        ("0 1 {'weight': 2}\n1 2 {'km': 2}\n", {}, 2, "no 'weight'"),
        ("0 1\n1 5\n", {"nodes": 3}, 2, "needs 6 rows"),
        ("from,to\nZürich,東京\n", {}, 2, "'Zürich'.*return_names"),
        (b"from,to\nZ\xfcrich,Bern\n", NAMED, 2, "'Z\ufffdrich' is not UTF-8"),
        ("0 1\n" + "é" * 41 + " 2\n", {}, 2, "'é{40}\\.\\.\\.'"),
        ("0 1\n\x1b\x9b 2\n", {}, 2, r"'\?\?'"),
        ("hero,villain\nann,bob\n", NAMED, 1, "header=True"),
        ("source sink\nsource a\n", NAMED, 1, "header=False"),
        ("Labels,,Values\nSource,Target,Weight\na,b,1\n", NAMED, 1, "title"),
        ("My graph\nsource target\na b\n", NAMED | {"header": True}, 2, "second header"),
        ("# source and target\n0 1 5\n", {"weighted": False}, 2, "'and'.*columns="),
        ("from,to,,time\n0,1,5,9\n", {}, 2, "holds '5'"),
        ("from,to\na,b\nfrom,to\n", NAMED, 3, "repeats the header"),
        ("a b\n#c a\n", NAMED, 2, "'#c'"),
        ("a,b\nb,Room # 2\n", NAMED, 2, "'Room'"),
        ("a,b\nb,#N/A\n", NAMED, 2, "#N/A"),
        ("a b\nb New York\n", NAMED | {"weighted": False}, 2, "'York'"),
    ],
)
def test_a_doubtful_edge_list_is_refused(write, text, options, line, said):
    with pytest.raises(sg.IoError, match=f"line {line}: .*{said}"):
        sg.io.read_edges(write(text), **options)


@pytest.mark.parametrize(
    "text, options, names",
    [
        ("ann bob\nbob cy # a note\n", {}, ["ann", "bob", "cy"]),
        ('hero,foe\nC#,#1\n"#1",Room #2\n', {"header": True}, ["C#", "#1", "Room #2"]),
        ("Doe, J\tNew York\nNew York\t東京\n", {}, ["Doe, J", "New York", "東京"]),
        ('To;From\n"a;""b""";nan\n" c";"a;""b"""\n', {}, ["nan", 'a;"b"', " c"]),
        (
            "# FromNodeId\tToNodeId\n90071992547409930\t7\n7\t07\n",
            {},
            ["90071992547409930", "7", "07"],
        ),
        ("source sink\nsink end\n", {"header": False}, ["source", "sink", "end"]),
        ("a,b\xa0c\nb c,d\n", {}, ["a", "b\xa0c", "d"]),
        ("a b {}\nb c {}\n", {}, ["a", "b", "c"]),
    ],
)
def test_named_nodes(write, text, options, names):
    matrix, found = sg.io.read_edges(write(text), return_names=True, **options)
    assert (found, entries(matrix)) == (names, {(0, 1): 1, (1, 2): 1})


def test_whole_numbers_stay_exact(write):
    big = 2**53 + 1
    assert entries(sg.io.read_edges(write(f"1e+05 0 {big}\n"), dtype=sg.int64)) == {(10**5, 0): big}
    for format, text in ("edges", f"0 0 {big}\n"), ("libsvm", f"1 1:{big}\n"):
        assert entries(sg.io.read_matrix(write(text), format=format, dtype=sg.int64)) == {
            (0, 0): big
        }
    with pytest.raises(sg.Error, match="cannot hold"):
        sg.io.read_matrix(
            write("%%MatrixMarket matrix array real general\n1 1\n9223372036854775808"),
            dtype=sg.int64,
        )


def test_several_labels_a_line(write):
    path = write("# Column indices are zero-based\n2,0 qid:1 1:0.5 # a\n qid:1 2:1\n1, 2 qid:4\n")
    features, labels, queries = sg.io.read_libsvm(path, multilabel=True)
    assert features.to_dense().tolist() == [[0, 0.5, 0], [0, 0, 1], [0, 0, 0]]
    assert labels.to_dense().tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 1]]
    assert queries.tolist() == [1, 1, 4]
    assert sg.equal(sg.io.read_matrix(path, format="libsvm"), features)
    with pytest.raises(sg.IoError, match=r"line 2: the label '2,0'.*multilabel=True"):
        sg.io.read_libsvm(path)
    with pytest.raises(sg.IoError, match="expected a label"):  # XGBoost's weight of an example.
        sg.io.read_matrix(write("1:0.5 2:1\n"), format="libsvm")


def test_a_first_line_of_counts_gives_the_shapes(write):
    features, labels, _ = sg.io.read_libsvm(write("2 5 4\n0,2 1:1\n1 2:1\n"), multilabel=True)
    assert (features.shape, labels.shape) == ((2, 5), (2, 4))
    assert entries(features) == {(0, 1): 1, (1, 2): 1}
    with pytest.raises(sg.IoError, match="declares 3"):
        sg.io.read_libsvm(write("3 5 4\n0,2 1:1\n1 2:1\n"), multilabel=True)


@pytest.mark.parametrize(
    "text", ["label\n3\n-1\n", ",0\n0,3\n1,-1\n", '"","x"\n"1",3\n"2",-1\n', '"3";\n-1;\n;\n']
)
def test_integer_lists_from_tables(write, text):
    assert sg.io.read_integers(write(text)).tolist() == [3, -1]


@pytest.mark.parametrize(
    "text, line",
    [("NA\n3\n", 1), ('3\n""\n4\n', 2), (",x\n0,3\n2,4\n", 3), ("3\n1,200\n", 2), ("1.2E+07\n", 1)],
)
def test_integer_lists_that_would_shift_or_round(write, text, line):
    with pytest.raises(sg.IoError, match=f"line {line}: "):
        sg.io.read_integers(write(text))


@pytest.mark.parametrize("joint", "_.")
def test_an_archive_of_several_things_needs_a_name(tmp_path, joint):
    a = scipy.sparse.csr_array([[0, 1.0], [2, 3]])
    parts = {part: getattr(a, part) for part in ("data", "indices", "indptr", "shape")}
    members = {f"adj{joint}{part}": array for part, array in parts.items()}
    members |= {f"t{joint}{part}": array for part, array in (parts | {"format": "csc"}).items()}
    np.savez(path := tmp_path / "a.npz", größe=[4, 5], format="csr", **parts, **members)
    for name, expected in ("adj", a), ("t", a.T), ("", a):
        assert sg.io.read_matrix(path, name=name).to_dense().tolist() == expected.toarray().tolist()
    assert sg.io.read_matrix(path, name="größe").tolist() == [4, 5]
    for name in None, "attr":
        with pytest.raises(sg.IoError, match="the matrix 'adj', the matrix 't', the array 'größe'"):
            sg.io.read_matrix(path, name=name)
    np.savez(path, **parts)
    with pytest.raises(sg.IoError, match="CSR or CSC"):
        sg.io.read_matrix(path)
    with pytest.raises(ValueError, match="a name picks"):
        sg.io.read_matrix(tmp_path / "a.mtx", name="adj")


def save_repeated(path, kind, values):
    count = len(values)
    zeros = np.zeros(count, int)
    parts = {
        "coo": {"data": values, "row": zeros, "col": zeros},
        "csr": {"data": values, "indices": zeros, "indptr": [0, count]},
        "bsr": {"data": values.reshape(-1, 1, 1), "indices": zeros, "indptr": [0, count]},
        "dia": {"data": values.reshape(-1, 1), "offsets": zeros},
    }
    np.savez(path, format=kind, shape=[1, 1], **parts[kind])
    return path


@pytest.mark.parametrize("kind", ["coo", "csr", "bsr", "dia"])
def test_duplicates_in_an_archive_are_summed_in_64_bits(tmp_path, kind):
    def read(values, **options):
        path = save_repeated(tmp_path / "a.npz", kind, values)
        return sg.io.read_matrix(path, **options).to_dense().item()

    assert read(np.int8([100, 100, -90])) == 110
    assert read(np.uint8([200, 56]), dtype=sg.int32) == 256
    assert read(np.bool_([1, 1]), dtype=sg.float32) == 2
    assert read(np.float32([2**24, 1]), dtype=sg.float64) == 2**24 + 1
    assert read(np.float16([60000, 60000]), dtype=sg.float32) == 120000
    assert read(np.int64([2**62, 2**62, -(2**62) - 1, -3])) == 2**62 - 4
    assert read(np.float64([np.inf, 1])) == np.inf
    for values in (
        *(np.uint8([200, 56]), np.int32([2**30] * 2), np.int64([2**62] * 2)),
        *(np.float16([60000] * 2), np.float64([1e308] * 2)),
    ):
        with pytest.raises(sg.IoError, match="does not fit"):
            read(values)


@pytest.mark.parametrize("size", [2, 10**6])
@pytest.mark.parametrize("field, value", [("integer", 2**62), ("real", 1e308)])
def test_duplicates_in_text_must_fit(write, size, field, value):
    lines = f"1 1 {value}\n" * 2
    head = f"%%MatrixMarket matrix coordinate {field} general\n{size} {size} 2\n"
    with pytest.raises(sg.IoError, match="does not fit"):
        sg.io.read_matrix(write(head + lines))
    with pytest.raises(sg.IoError, match="does not fit"):
        sg.io.read_edges(write(lines), dtype=sg.int64 if field == "integer" else None)


@pytest.mark.parametrize("values", [[[np.nan]], [[0, -(2**63)], [-(2**63), 0]]])
def test_a_skew_triangle_is_written_only_if_it_reads_back(tmp_path, values):
    for x in sg.tensor(values), sg.tensor(values).to_sparse():
        with pytest.raises(ValueError, match="not skew-symmetric"):
            sg.io.write_matrix(tmp_path / "a.mtx", x, symmetry="skew-symmetric")


def test_a_path_that_is_not_utf8_keeps_its_error(write):
    with pytest.raises(sg.IoError, match=re.escape(r"caf\xe9.txt, line 1: a node is 'é'")):
        sg.io.read_edges(write("0 é\n", "caf\udce9.txt"))
