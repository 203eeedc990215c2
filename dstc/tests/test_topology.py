import numpy as np
import pytest

from dstc.frontends.topology import read_topology
from dstc_model.config.operand_types import FP16, INT8
from dstc_model.errors import InputError

CONV = (
    "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, "
    "Strides,"
)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "net.csv").write_bytes(text.encode())
        return read_topology(tmp_path / "net.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "Layer,M,N,K,\ng,3,5,16,\n",
        "Layer,M,N,K\ng,3,5,16",
        "g,3,5,16",
        "g,3,5,16,\n",
        "Layer,M,N,K\ng,3,5,1.6E+01\nTotal,3,5,16",
        "\ufeffLayer name,\xa0 M,\xa0 N,\xa0 K,\r\n,,,,\r\n\r\ng,  3,\t5,\t16 ,\r\n",
        "layer\tm\tn\tk\t\ng\t3\t5\t16\t",
        'My net, with commas, in its title\n\nLAYER;M;N;K\n"g";3,0;5.0;16',
        "K,Layer,N,M,Remark\n# a comment\nEncoder,,,\n16,g,5,3,any\n",
        ",,\n,Layer,M,N,K\n,g,3,5,16",
        "Layer,M,M,K\ng,3,5,16",
        "Layer,M,N,K,\ng,3,5,16,# heads: 2, 3 or 4",
        "Layer,M,N,K,Sparsity,\ng,3,5,16,#dw",
        "Layer,M,N,K\ng,3,5,16 # 2:4",
        "Layer,M,N,K,\ng,3,5,16,3x3 kernel,to do: check",
        "g,3,5,16,# 1,2",
        'Layer,M,N,K,# of heads\ng,3,5,16,"12, in\ntwo lines"',
    ],
)
def test_a_table_means_the_same_however_it_was_saved(read, text):
    [layer] = read(text).layers
    assert (layer.name, layer.outline().mnk, layer.pattern) == ("g", (3, 5, 16), None)


def test_what_was_passed_over_is_noted(read):
    notes = read("Layer,M,N,K,Padding\nEncoder\ng,3,5,16,1").notes
    assert notes == [
        "ignored the column(s) Padding",
        "line 2, 'Encoder', was not taken for a layer",
    ]


def test_a_repeated_heading_is_read_by_position(read):
    header = CONV.replace("Layer name, IFMAP Height", "Layer, IFMAP Width")
    topology = read(f"{header}\nc,8,6,3,3,1,4,1,\n")
    [layer] = (each.outline() for each in topology.layers)
    assert (layer.mnk, layer.x.shape) == ((24, 4, 9), (1, 1, 8, 6))
    assert "line 1 repeats a heading" in topology.notes[0]


def test_a_remark_may_follow_the_last_cell(read):
    topology = read(f"{CONV}\nc_dw, 8, 8, 3, 3, 1, 1, 1,#dw\n")
    assert [layer.outline().mnk for layer in topology.layers] == [(36, 1, 9)]
    assert topology.notes == ["ignored a remark on 1 line(s), from line 2"]


def test_convolutions_follow_scale_sim(read):
    plain, depthwise = read(f"{CONV} Batch Size,\nc,224,9,7,3,3,8,2,4,\nDP1,5,5,3,3,6,1,1,").layers
    assert plain.outline().output_shape == (4, 8, 110, 4)
    assert (depthwise.outline().groups, depthwise.outline().w.shape) == (6, (6, 1, 3, 3))


@pytest.mark.parametrize("header", ["Layer,M,N,K,Sparsity,\n", "Layer,M,N,K,\n", ""])
def test_a_pattern_shapes_the_weights(read, header):
    [layer] = read(f"{header}g,3,5,16,1:4,").layers
    made = layer.workload((1, 1), INT8, seed=0)
    assert made.a.all()
    assert (np.count_nonzero(made.b.reshape(4, 4, 5), axis=1) == 1).all()


def test_operands_are_seeded_and_of_the_given_density(read):
    [layer] = read(f"{CONV}\nc,32,32,3,3,32,64,1").layers
    made = layer.workload((0.5, 0.1), FP16, seed=1)
    assert [np.mean(made.x != 0), np.mean(made.w != 0)] == pytest.approx([0.5, 0.1], abs=0.01)
    np.testing.assert_array_equal(made.x, layer.workload((0.5, 0.1), INT8, seed=1).x)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{CONV}\ngate, 1, B, 1, 1, H, H, 1,", "line 2: IFMAP Width is 'B'"),
        (f"{CONV}\nc,5,5,3,3,2,6,1,2,", "column 9, which has no heading"),
        (f"{CONV}\nc,5,5,3,3", "Channels is missing"),
        ("Layer,M,N,K\ng,1,024,5,16", "no heading"),
        ("Layer;M;N;K\ng;1.000;5;16", "M is '1.000'"),
        ("Layer,M,N,K\ng,0,5,16", "M is '0'"),
        ("Layer,M,N,K\ng,99999999999,5,16", "M is"),
        ("Layer,M,N,K\ng,3,5,16\nh 3 5 16", "line 3: M is missing"),
        ("Layer,M,N,K,Sparsity\ng,3,5,16,0.5", "N:M"),
        ("Layer,M,N,K,M\ng,3,5,16,4", "M twice"),
        ('Layer,M,N,K,note\na,4,5,6,"first try\nb,4,4,4,x\nc,4,4,4,y\n', "line 2 opens a quote"),
        ('Layer;M;N;K;note\n\na;4;5;6;"x\nb;4;4;4;y"\nc;4;4;4;z', "line 3 opens a quote"),
        ('"My net\nLayer,M,N,K\ng,3,5,16', "line 1 opens a quote"),
        ("Layer,M,N,K\ng,3,5,16,1e3", "no heading"),
        ("Layer,N,N,M\ng,3,5,16", "no header"),
        ("Layer,M,N,K,\n", "no layers"),
        ("Layer,rows,depth,columns\ng,3,16,5", "no header"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=rf"net\.csv: .*{cause}"):
        read(text)
