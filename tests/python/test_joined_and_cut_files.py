"""Files that were joined, cut off, or written without a word on what their columns hold."""

import gzip
import os
import threading

import numpy as np
import pytest

import sievegrad as sg


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "edges").write_bytes(text if isinstance(text, bytes) else text.encode())
        return sg.io.read_edges(tmp_path / "edges", **options)

    return read


def edges(x):
    return x.indices().t().tolist()


def test_gzip_members_are_read_one_after_another(read):
    pairs = np.random.default_rng(0).integers(1000, size=(60_000, 2))
    parts = ["".join(f"{i} {j}\n" for i, j in part) for part in (pairs[:9], [], pairs[9:])]
    joined = b"".join(gzip.compress(part.encode()) for part in parts)
    assert sg.equal(read(joined + bytes(100_000)), read("".join(parts)))


def test_text_after_a_gzip_stream_is_not_dropped(read):
    with pytest.raises(sg.IoError, match="followed by other data"):
        read(gzip.compress(b"0 1\n") + b"1 2\n")


def test_a_gzip_stream_is_refused_wherever_it_is_cut(read):
    first, second = gzip.compress(b"0 1\n"), gzip.compress(b"1 2\n")
    for size in range(1, len(second)):
        with pytest.raises(sg.IoError, match="cut short"):
            read(first + second[:size])


@pytest.mark.parametrize("encode", [bytes, gzip.compress])
def test_a_pipe_is_read(tmp_path, encode):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[encode(b"0 1\n1 2\n")], daemon=True)
    writer.start()
    assert edges(sg.io.read_edges(pipe)) == [[0, 1], [1, 2]]
    writer.join()


def test_the_byte_order_mark_of_a_later_part_makes_no_new_node(read):
    matrix, names = read("\ufeffAl,Bo\nBo,Al\n\ufeffAl,Cy\n", return_names=True)
    assert names == ["Al", "Bo", "Cy"] and edges(matrix) == [[0, 1], [0, 2], [1, 0]]


def test_a_later_part_may_repeat_the_columns_but_not_swap_them(read):
    assert edges(read("# dst src\n1 0\n# dst src\n# up to 2\n2 1\n")) == [[0, 1], [1, 2]]
    with pytest.raises(sg.IoError, match=r"line 3: .*other order"):
        read("# source target\n0 1\n# target source\n2 1\n")


@pytest.mark.parametrize("head", ["# Nodes: 30 Edges: 3\n", "% asym unweighted\n% 3 30 30\n"])
def test_a_download_that_broke_off_is_refused_and_a_sample_is_read(read, head):
    whole = head + "1 12\n5 27\n6 29"
    assert read(whole).nnz == 3
    assert read(whole.removesuffix("6 29")).nnz == 2
    with pytest.raises(sg.IoError, match="2 of the 3 edges"):
        read(whole.removesuffix("7\n6 29"))


def test_nearest_neighbours_are_not_cut_to_one_a_line(read):
    text = "".join(f"{i} {(i + 1) % 9} {(i + 4) % 9}\n" for i in range(9))
    with pytest.raises(sg.IoError, match="adjacency list"):
        read(text, weighted=False)
    assert read(text, weighted=False, columns=["source", "target", "weight"]).nnz == 9


@pytest.mark.parametrize("third", [lambda i: 1, lambda i: i % 3, lambda i: 2000 + i])
def test_weights_and_times_on_a_ring_are_not_taken_for_neighbours(read, third):
    text = "".join(f"{i} {(i + 1) % 20} {third(i)}\n" for i in range(20))
    assert read(text, weighted=False).nnz == 20


def test_the_column_numbers_of_pandas_are_not_taken_for_an_edge(read):
    weighted = "0,1,2\n" + "".join(f"{i},{i + 9},{i / 2}\n" for i in range(8))
    named = "0,1\nAl,Bo\nBo,Cy\n"
    for text, options in [(weighted, {}), (named, {"return_names": True})]:
        with pytest.raises(sg.IoError, match=r"line 1: .*pandas.*header=True"):
            read(text, **options)
    assert read(weighted, header=True, weight="2").nnz == 8
    assert read(weighted, header=False).nnz == 9
    assert read(named, header=True, return_names=True)[1] == ["Al", "Bo", "Cy"]
    assert edges(read("0,1\n1,2\n2,3\n")) == [[0, 1], [1, 2], [2, 3]]
