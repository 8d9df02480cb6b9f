"""Arrays on a GPU: PyTorch's and CuPy's on a real one, or a stand-in for CuPy's on the emulator."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import pytest
from conftest import Problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import phirisk

EMULATED = "emulator" in os.environ.get("PHIRISK_CUDA_MODULE", "")


class Library(NamedTuple):
    send: Callable[[Any], Any]
    fetch: Callable[[Any], Any]  # fails on an array that is not on the GPU
    new_stream: Callable[[], Any]


def torch_library() -> Library:
    torch = pytest.importorskip("torch")
    if EMULATED or not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")

    def fetch(tensor: Any) -> Any:
        assert tensor.is_cuda
        return tensor.cpu().numpy()

    return Library(
        lambda a: torch.asarray(a, device="cuda"),
        fetch,
        lambda: torch.cuda.stream(torch.cuda.Stream()),
    )


def cupy_library(monkeypatch: pytest.MonkeyPatch) -> Library:
    if EMULATED:
        monkeypatch.setitem(sys.modules, "cupy", import_module("emulated_cupy"))
    cupy = pytest.importorskip("cupy")
    return Library(cupy.asarray, cupy.ndarray.get, lambda: cupy.cuda.Stream(non_blocking=True))


@pytest.fixture(params=["torch", "cupy", "torch on a stream", "cupy on a stream"])
def gpu(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Library]:
    library = torch_library() if "torch" in request.param else cupy_library(monkeypatch)
    with library.new_stream() if "stream" in request.param else nullcontext():
        yield library


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_regression_stays_on_the_gpu(gpu: Library, dtype: Any, problem: Problem) -> None:
    X, y, weights = problem.X.astype(dtype), problem.targets, problem.weights
    expected = phirisk.Ridge(device="cpu").fit(X, y, weights).predict(X)
    estimator = phirisk.Ridge(tol=1e-12).fit(gpu.send(X), gpu.send(y), gpu.send(weights))
    assert estimator.device_ == "cuda:0"
    column_major, offset = gpu.send(X.T.copy()).T, gpu.send(np.hstack([X + 1, X]))[:, 5:]
    for rows in (gpu.send(X), column_major, offset, gpu.send(X.repeat(2, axis=1))[:, ::2]):
        predicted = gpu.fetch(estimator.predict(rows))
        assert predicted.dtype == dtype
        assert_allclose(predicted, expected, atol=1e-3)


def test_labels_and_probabilities(gpu: Library, problem: Problem) -> None:
    X, y = problem.X, problem.labels * 5 - 2
    estimator = phirisk.LogisticRegression().fit(gpu.send(X), gpu.send(y))
    assert_array_equal(gpu.fetch(estimator.predict(gpu.send(X))), estimator.predict(X), strict=True)
    assert_allclose(
        gpu.fetch(estimator.predict_proba(gpu.send(X))), estimator.predict_proba(X), atol=1e-12
    )
    assert estimator.score(gpu.send(X), gpu.send(y)) > 0.8
    with pytest.raises(ValueError, match="NaN"):
        estimator.predict(gpu.send(X * np.nan))


def test_softmax_and_l1(gpu: Library, problem: Problem) -> None:
    X, y = problem.X, np.unique(problem.words, return_inverse=True)[1]
    for estimator in (phirisk.LogisticRegression(), phirisk.Lasso(0.1)):
        expected = clone(estimator).set_params(device="cpu").fit(X, y).objective_
        assert_allclose(estimator.fit(gpu.send(X), y).objective_, expected, rtol=2e-6)
        assert_allclose(gpu.fetch(estimator.predict(gpu.send(X))), estimator.predict(X))


def test_an_svc_with_probabilities_leaves_labels_on_the_gpu(gpu: Library, problem: Problem) -> None:
    X, estimator = problem.X, phirisk.SVC(probability=True, device="cpu")
    expected = estimator.fit(X, problem.labels * 5 - 2).predict(X)
    assert_array_equal(gpu.fetch(estimator.predict(gpu.send(X))), expected, strict=True)


@pytest.mark.parametrize(("device", "used"), [("auto", "cuda:0"), ("cpu", "cpu")])
def test_words_and_kernels(gpu: Library, device: str, used: str, problem: Problem) -> None:
    X, words = problem.X[:24], problem.words[:24]
    expected = phirisk.SVC(device="cpu").fit(X, words)
    estimator = phirisk.SVC(device=device).fit(gpu.send(X), words)
    assert estimator.device_ == used
    assert_allclose(estimator.objective_, expected.objective_, rtol=2e-6)
    assert_array_equal(estimator.predict(gpu.send(X)), expected.predict(X))


def test_risk(gpu: Library, problem: Problem) -> None:
    theta = np.linspace(-1, 1, 6)
    expected = phirisk.Data(problem.X, problem.labels, device="cpu").risk(theta, "logistic")
    with phirisk.Data(gpu.send(problem.X), problem.labels) as data:
        for result, value in zip(data.risk(gpu.send(theta), "logistic"), expected, strict=True):
            assert_allclose(gpu.fetch(result), value)
        with gpu.new_stream(), pytest.raises(ValueError, match="stream"):
            data.risk(gpu.send(theta))


def test_another_gpu_is_refused(gpu: Library, problem: Problem) -> None:
    with pytest.raises(ValueError, match="X is on cuda:0"):
        phirisk.Ridge(device="cuda:1").fit(gpu.send(problem.X), problem.targets)
