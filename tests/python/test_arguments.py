"""What users pass without a thought, which must neither lose bits nor fail obscurely."""

import copy
import pickle

import numpy as np
import pytest
import tilemma

A, B = np.ones((3, 64), np.float32), np.ones((64, 5), np.float32)


def test_two_quantised_integer_operands_give_floats():
    a, b = tilemma.quantize(A / 256, "int8", operand="a"), tilemma.quantize(B, "int8")
    for stand_in in b, tilemma.pack(b):
        assert np.allclose(tilemma.matmul(a, stand_in), 0.25)
        assert tilemma.matmul(A.astype(np.int8), stand_in).dtype == np.float32
    assert tilemma.matmul(A.astype(np.int8), tilemma.pack(B.astype(np.int8))).dtype == np.int32


@pytest.mark.parametrize(("a", "out_dtype"), [(A.astype(float), None), (A, "f64")])
def test_a_bias_of_numbers_keeps_its_bits_in_f64(a, out_dtype):
    assert tilemma.matmul(a, B, bias=[0.1] * 5, out_dtype=out_dtype)[0, 0] == 64.1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"scale_b": np.ones(3, np.float32)}, "vector of 3, but B has 5 columns"),
        ({"scale_a": np.ones(2, np.float32)}, "vector of 2, but A has 3 rows"),
        ({"policy": "x" + "é" * 150}, "unknown policy field 'xéé"),
        ({"out_dtype": "x" + "é" * 150}, "unknown type 'xéé"),
        ({"c": np.ones((3, 5), int), "beta": 1}, "C holds int64"),
    ],
)
def test_a_mistake_is_named(arguments, words):
    with pytest.raises(tilemma.Error, match=words):
        tilemma.matmul(A, B, **arguments)


def test_a_packed_quantised_operand_agrees_with_its_values():
    b = tilemma.quantize(B, "mxfp4")
    b.scales[...] = 4
    assert np.array_equal(tilemma.matmul(A, b), A @ b.dequantize())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda b: pickle.loads(pickle.dumps(b))])
def test_a_copy_stays_packed(clone):
    b = tilemma.quantize(B, "mxfp6")
    assert clone(b).nbytes == b.nbytes
    assert np.array_equal(tilemma.matmul(A, clone(b)), A @ B)


def test_diagnose_takes_a_packed_b():
    b, d = tilemma.pack(B, 2.0), 2 * A @ B
    assert tilemma.diagnose(A, b, d).consistent
    d[1, 2] = 0
    assert tilemma.diagnose(A, b, d).wrong == [(1, 2)]
