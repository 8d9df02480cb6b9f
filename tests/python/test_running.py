"""Errors, warnings, Ctrl-C, progress and threads."""

import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from conftest import Problem
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import phirisk
from phirisk import _fit
from phirisk._arrays import HOST
from phirisk._binding import ffi, lib
from phirisk._context import Context


@pytest.mark.parametrize(
    ("estimator", "words"),
    [
        (phirisk.Ridge(-1), "alpha must be"),
        (phirisk.Ridge([1, 2]), "2 penalties for 1 outputs; see alpha"),
        (phirisk.Ridge(tol=0), "tol must be"),
        (phirisk.Ridge(positive=True), "positive=True is not supported"),
        (phirisk.Ridge(tol="small"), "tol must be"),
        (phirisk.Ridge(device="gpu"), "device must be"),
        (phirisk.Ridge(device="cuda:99"), "device='cuda:99'"),
        (phirisk.RidgeCV([]), "alphas is empty"),
        (phirisk.KernelRidge(0, kernel="rbf"), "alpha must be above 0"),
        (phirisk.LogisticRegression(C=np.inf), "C=inf is not supported"),
        (phirisk.LogisticRegression(l1_ratio=2), "l1_ratio must be"),
        (phirisk.Lasso(positive=True), "positive=True"),
        (phirisk.ElasticNet(l1_ratio=-1), "l1_ratio must be"),
        (phirisk.QuantileRegressor(quantile=1), "quantile must be"),
        (phirisk.QuantileRegressor(alpha=0), "alpha=0 is not supported"),
        (phirisk.LinearSVC(class_weight="even"), "class_weight='even'"),
        (phirisk.Regressor(l1=[0.1, -1]), "l1 must be"),
        (phirisk.Regressor(l1=1, kernel="rbf"), "see l1"),
        (phirisk.Classifier("softmax", kernel="rbf"), "see landmarks"),
        (phirisk.LinearSVC(multi_class="crammer_singer"), "multi_class="),
        (phirisk.LinearSVC(class_weight={7: 2}), "class_weight"),
        (phirisk.LinearSVR(epsilon=-1), "epsilon must be"),
        (phirisk.SVC(kernel="sigmoid"), "kernel='sigmoid'"),
        (phirisk.SVC(gamma=0), "gamma must be"),
        (phirisk.Regressor("huber", loss_param=0), "see loss_param"),
        (phirisk.Regressor(kernel="rbf", length_scales=[1, 2]), "see length_scales"),
        (phirisk.Regressor("hinge"), "loss='hinge'"),
        (phirisk.Classifier(mu=1, C=1), "mu and C"),
        (phirisk.Classifier(solver="qr"), "solver"),
    ],
    ids=repr,
)
def test_errors_name_the_argument(estimator: Any, words: str, problem: Problem) -> None:
    with pytest.raises(ValueError, match=words):
        estimator.fit(problem.X, problem.labels)


def test_errors_name_the_array_and_the_cell(problem: Problem) -> None:
    problem.weights[3] = -1
    with pytest.raises(ValueError, match="^sample_weight has a negative value at row 3"):
        phirisk.Ridge().fit(problem.X, problem.targets, problem.weights)
    problem.X[7, 2] = np.inf
    with pytest.raises(ValueError, match="^X has a NaN or an infinity at row 7, column 2"):
        phirisk.Ridge().fit(problem.X, problem.targets)


def test_too_little_memory(problem: Problem) -> None:
    with pytest.raises(MemoryError, match="see .*memory"):
        phirisk.Regressor(kernel="rbf", memory=5000).fit(problem.X, problem.targets)


def test_not_converging_warns_with_the_gap(problem: Problem) -> None:
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        estimator = phirisk.LinearSVC(loss="hinge", C=1e4, max_iter=1, tol=1e-12)
        estimator.fit(problem.X, problem.labels)
    assert estimator.gap_ > estimator.tol
    assert f"the gap is {estimator.gap_:.2g}" in str(caught[0].message)
    assert caught[0].filename == __file__


def test_verbose_shows_a_bar(problem: Problem, capsys: pytest.CaptureFixture[str]) -> None:
    phirisk.LogisticRegression().fit(problem.X, problem.labels)
    assert capsys.readouterr().err == ""
    phirisk.LogisticRegression(verbose=1).fit(problem.X, problem.labels)
    assert re.search(r"100%\|.*passes \d+, objective .*, gap ", capsys.readouterr().err)


def test_ctrl_c_from_another_thread_stops_a_fit(monkeypatch: pytest.MonkeyPatch) -> None:
    """The other thread can send the signal only if the fit has released the GIL."""
    random, statuses, call = np.random.default_rng(0), [], phirisk.Data._call
    X, y = random.normal(size=(20000, 20)), random.integers(2, size=20000)
    main = threading.main_thread().ident
    ctrl_c = threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT))

    def interrupted_call(*arguments: Any) -> int:
        ctrl_c.start()
        statuses.append(call(*arguments))
        return statuses[0]

    monkeypatch.setattr(phirisk.Data, "_call", interrupted_call)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # CI may ignore it
    estimator = phirisk.SVC(C=1e4)  # takes minutes
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    signal.signal(signal.SIGINT, previous)
    assert statuses == [lib.PHI_CANCELLED]
    assert not hasattr(estimator, "n_features_in_")
    assert _fit._running.error is None


def test_threads_fit_and_share_a_model(problem: Problem) -> None:
    shared = phirisk.SVR().fit(problem.X, problem.targets)

    def difference(_: int) -> Any:
        own = phirisk.SVR().fit(problem.X, problem.targets)
        return own.predict(problem.X) - shared.predict(problem.X)

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(difference, range(8))), 0)


@pytest.mark.parametrize("limit", [1, 3])
def test_threadpoolctl_limits_the_threads(limit: int) -> None:
    with threadpool_limits(limit):
        context, info = Context("cpu", HOST), lib.phi_context_info_default()
    assert lib.phi_context_describe(context.handle, ffi.addressof(info)) == lib.PHI_OK
    assert info.threads == limit


def test_joblibs_workers_limit_the_threads() -> None:
    def threads() -> int:
        from phirisk import _arrays, _binding, _context

        context, info = (
            _context.Context("cpu", _arrays.HOST),
            _binding.lib.phi_context_info_default(),
        )
        _binding.lib.phi_context_describe(context.handle, _binding.ffi.addressof(info))
        return info.threads

    with parallel_config("loky", inner_max_num_threads=3):
        assert Parallel(2)([delayed(threads)()]) == [3]
