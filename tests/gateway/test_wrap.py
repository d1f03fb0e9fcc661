"""`aqgate wrap`, with models shaped as the usual exporters shape them."""

import numpy as np
import onnx
import onnx.parser
import pytest

from models.calibration.folder import Calibration
from tests.support.colocation import changed, dust, serve, write

# Each computes 0.65 pm25_cf1 - 0.05 rh_pct + 3.
MATRIX = """(float[N, 2] X) => (float[N, 1] variable) <float[2, 1] w = {-0.05, 0.65}, float b = {3}>
    { variable = Gemm(X, w, b) }"""
NAMED = """(double[N] pm25_cf1, double[N, 1] rh_pct) => (double[N] mean, double[N] std)
    <double a = {0.65}, double[1] b = {-0.05}, double c = {3}>
    { p = Mul(pm25_cf1, a)  q = MatMul(rh_pct, b)  r = Add(p, q)  mean = Add(r, c)  std = Sqrt(pm25_cf1) }"""
ML = """(float[N, 2] X) => (float[N, 1] y)
    { y = ai.onnx.ml.LinearRegressor <coefficients = [-0.05, 0.65], intercepts = [3.0]> (X) }"""
ORDER = "--inputs", "rh_pct,pm25_cf1"


@pytest.fixture
def wrap(aqgate, tmp_path):
    def run(graph, *words, opset=17, status=0):
        if graph:
            header = f'<ir_version: 9, opset_import: ["": {opset}, "ai.onnx.ml": 1]> own '
            onnx.save(onnx.parser.parse_model(header + graph), tmp_path / "own.onnx")
        files = write(tmp_path, *dust(8))
        return aqgate(
            "wrap", tmp_path / "own.onnx", *files, "--target", "pm25", "--out", tmp_path, *words, status=status
        )

    return run


@pytest.mark.parametrize(
    ("graph", "words", "opset"), [(MATRIX, ORDER, 11), (MATRIX, ORDER, 20), (NAMED, (), 17), (ML, ORDER, 13)]
)
def test_the_core_serves_the_model_as_it_is_and_fills_its_gaps(wrap, tmp_path, graph, words, opset):
    assert "robust + own" in wrap(graph, *words, opset=opset).out
    calibration, nodes = Calibration.load(tmp_path / "a" / "pm25"), dust(2, seed=1)[0]
    served = serve(calibration, nodes)[1]
    np.testing.assert_allclose(
        served.black, 0.65 * nodes.fields["pm25_cf1"] - 0.05 * nodes.fields["rh_pct"] + 3, atol=0.06
    )
    assert (served.high > served.value).all()
    dry = serve(calibration, changed(nodes, rh_pct=np.full(nodes.shape, np.nan)))[1]
    np.testing.assert_allclose(dry.black, served.black, atol=2)


def test_a_model_that_pytorch_exported(wrap, tmp_path):
    torch = pytest.importorskip("torch")
    network = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.ReLU())
    network[0].load_state_dict({"weight": torch.tensor([[-0.05, 0.65]]), "bias": torch.tensor([3.0])})
    with pytest.warns(DeprecationWarning):  # the newer exporter needs one more package
        arguments = {"input_names": ["x"], "dynamic_axes": {"x": {0: "N"}}, "dynamo": False}
        torch.onnx.export(network, (torch.ones(1, 2),), tmp_path / "own.onnx", **arguments)
    wrap(None, *ORDER)
    inputs = {"pm25_cf1": np.array([20.0]), "rh_pct": np.array([60.0])}
    assert Calibration.load(tmp_path / "a" / "pm25").predict(inputs).black[0] == pytest.approx(13)


@pytest.mark.parametrize(
    ("graph", "words", "message"),
    [
        (MATRIX, (), "takes 2 values; name their fields in order with --inputs"),
        (MATRIX, ("--inputs", "pm25_cf1,rh_pct"), "check that it takes pm25_cf1, rh_pct in this order"),
        (MATRIX, ("--inputs", "co2_ppm,pm25_cf1"), "it has no values of co2_ppm"),
        (MATRIX, (*ORDER, "--output", "pm"), "one of variable"),
        (MATRIX.replace("N", "1"), ORDER, "export it for any number"),
        ("(int64[N] pm25_cf1) => (int64[N] y) { y = Abs(pm25_cf1) }", (), "must be float or double"),
        ("(float[N] pm25_cf1) => (float[N] y) { y = Asin(pm25_cf1) }", (), "gives no number for 192 of 192"),
        ("(float[N] pm25_cf1) => (float[N] y) { y = Softmax(pm25_cf1) }", (), "depends on the other rows"),
        ("(float[N, 2] X) => (float[N, 2] y) { y = Abs(X) }", ORDER, "one number for each row"),
        ("(float[N] pm25_cf1) => (float[N] y) { y = Guess(pm25_cf1) }", (), "onnxruntime cannot load"),
    ],
)
def test_an_unfit_model_is_refused_with_the_reason(wrap, tmp_path, graph, words, message):
    assert message in wrap(graph, *words, status=2).err
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("content", [b"", b"\x80\x04a pickle"])
def test_another_kind_of_file_is_refused(wrap, tmp_path, content):
    (tmp_path / "own.onnx").write_bytes(content)
    assert "is not an ONNX model" in wrap(None, status=2).err
