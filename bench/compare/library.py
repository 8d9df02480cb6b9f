"""The little of libphirisk's C API that the benchmarks call, through ctypes."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .fit import FACTS, Fit
from .workspace import Array
from .workspace import options as run_options

DEFAULT = -1e308
OK, NOT_CONVERGED = 0, 1
F64, F32, I32 = 0, 1, 3
CSR = 2
CPU = 1
ALPHA, MU, C, AUTO = 0, 1, 2, 3
SCORES = 1
CONVERGED = 0


def structure(*runs: tuple[Any, str]) -> Callable[..., Any]:
    """The constructor of a struct that starts with its size. A run is a type and field names."""
    fields = [(name, kind) for kind, names in runs for name in names.split()]
    made = type("Struct", (ctypes.Structure,), {"_fields_": [("size", c_size_t), *fields]})

    def size() -> int:
        """--against may load a build from before the L1 penalty, which refuses longer structs."""
        older = hasattr(made, "l1") and not hasattr(phi(), "phi_certify")
        return vars(made)["l1"].offset if older else ctypes.sizeof(made)

    return lambda **values: made(size=size(), **values)


Matrix = structure(
    (c_int64, "rows columns stride"),
    (c_void_p, "values row_starts column_indices"),
    (c_int32, "type index_type layout memory"),
)
Buffer = structure(
    (c_int64, "rows columns stride"), (c_void_p, "values"), (c_int32, "type layout memory reserved")
)
ContextOptions = structure(
    (c_int32, "device device_number"), (c_int64, "threads memory_limit"), (c_void_p, "stream")
)
FitOptions = structure(
    (c_int32, "loss solver"),
    (c_double, "loss_parameter tolerance"),
    (c_int64, "max_passes seed"),
    (c_int32, "intercept standardize keep_duals penalty_kind"),
    (c_double, "penalty"),
    (c_void_p, "penalties penalty_count class_labels class_weights class_weight_count"),
    (c_int32, "kernel degree"),
    (c_double, "gamma coef0"),
    (c_void_p, "length_scales"),
    (c_int64, "length_scale_count landmarks"),
    (c_int32, "landmark_rule select_gamma criterion grid_kind"),
    (c_void_p, "grid"),
    (c_int64, "grid_count folds"),
    (c_void_p, "fold_of_row warm_start progress progress_state"),
    (c_double, "amplitude l1"),
    (c_int32, "select_l1 path_walks_l1"),
    (c_void_p, "l1_grid"),
    (c_int64, "l1_grid_count"),
    (c_void_p, "gamma_grid"),
    (c_int64, "gamma_grid_count"),
    (c_int32, "probabilities balance_classes"),
)
RiskOptions = structure(
    (c_int32, "loss force_f64"),
    (c_double, "loss_parameter"),
    (c_int64, "first_row row_count"),
    (c_void_p, "row_list"),
    (c_int64, "output"),
    (c_int32, "row_list_memory reserved"),
)
ModelInfo = structure(
    (c_int32, "loss kernel"),
    (c_double, "loss_parameter gamma coef0"),
    (c_int32, "degree intercept standardize gap_of"),
    (c_int64, "rows"),
    (c_double, "total_weight"),
    (c_int64, "columns outputs terms class_count"),
    (c_void_p, "classes class_names column_names target_names"),
    (c_int64, "index_base"),
    (c_void_p, "column_shifts column_scales support"),
    (ctypes.POINTER(c_int64), "support_indices"),
    (c_int64, "dual_count curve_length"),
    (c_int32, "criterion reserved"),
)
Report = structure(
    (c_double, "mu objective risk gap passes"),
    (c_int64, "iterations"),
    (c_int32, "solver stop"),
    (c_double, "score degrees_of_freedom log_likelihood amplitude l1"),
    (c_int64, "nonzero"),
)


@cache
def phi() -> Any:
    """Only workers load it, so that none starts with another's threads or memory."""
    library = ctypes.CDLL(str(run_options.library))
    for name in ("last_error", "loss_name", "kernel_name", "solver_name"):
        getattr(library, f"phi_{name}").restype = c_char_p
    return library


def call(name: str, *arguments: Any) -> None:
    if getattr(phi(), f"phi_{name}")(*arguments) not in (OK, NOT_CONVERGED):
        raise RuntimeError(phi().phi_last_error().decode())


def create(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def number_of(kind: str, name: str) -> int:
    names = takewhile(bool, map(getattr(phi(), f"phi_{kind}_name"), count()))
    return list(names).index(name.encode())


def matrix(x: Array) -> Any:
    kind = F32 if x.dtype == np.float32 else F64
    view = Matrix(rows=x.shape[0], columns=x.shape[1] if x.ndim == 2 else 1, type=kind)
    if sparse.issparse(x):
        view.values, view.layout, view.index_type = x.data.ctypes.data, CSR, I32
        view.row_starts, view.column_indices = x.indptr.ctypes.data, x.indices.ctypes.data
    else:
        view.values = x.ctypes.data
    return byref(view)


def buffer(out: Array) -> Any:
    return byref(Buffer(rows=out.shape[0], columns=out.shape[1], values=out.ctypes.data))


def open_context(memory_limit: int = 0) -> c_void_p:
    options = ContextOptions(device=CPU, threads=run_options.threads, memory_limit=memory_limit)
    return create("context_create", byref(options))


def fit_options(loss: str = "square", kernel: str = "", **choices: Any) -> Any:
    defaults = {"loss_parameter": DEFAULT, "tolerance": 1e-6, "intercept": 1, "penalty": 1}
    defaults |= {"degree": 3, "gamma": DEFAULT, "coef0": 1, "amplitude": DEFAULT, "grid_kind": 1}
    defaults |= {"kernel": number_of("kernel", kernel) if kernel else 0}
    return FitOptions(loss=number_of("loss", loss), **defaults | choices)


def fit_model(context: c_void_p, x: Array, y: Array, options: Any) -> c_void_p:
    data = create("data_create", context, matrix(x), matrix(y), None)
    model = create("fit", data, byref(options))
    phi().phi_data_free(data)
    return model


def predict(context: c_void_p, model: c_void_p, x: Array) -> Array:
    scores = np.empty((x.shape[0], 1))
    call("predict", context, model, matrix(x), SCORES, buffer(scores))
    return scores[:, 0]


def unpack(model: c_void_p) -> Fit:
    """Copy what the checks need, and free the model."""
    info, report = ModelInfo(), Report()
    call("model_describe", model, byref(info))
    coefficients, intercepts = np.empty((info.outputs, info.terms)), np.empty((info.outputs, 1))
    call("model_coefficients", model, buffer(coefficients), buffer(intercepts))
    fit = Fit(coefficients.squeeze(), intercepts.squeeze(), alpha=np.empty(info.outputs))
    converged = True
    for output in range(info.outputs):
        call("model_report", model, c_int64(output), byref(report))
        fit.alpha[output] = report.mu * info.total_weight
        converged &= report.stop == CONVERGED
    if info.support_indices:
        fit.support = np.ctypeslib.as_array(info.support_indices, (info.terms,)).copy()
    if info.dual_count:
        fit.duals = np.empty((info.outputs, info.dual_count))
        call("model_duals", model, buffer(fit.duals))
    solver = phi().phi_solver_name(report.solver).decode()
    fit.facts = {key: getattr(report, key) for key in FACTS}
    fit.facts |= {"solver": solver, "converged": converged}
    phi().phi_model_free(model)
    return fit


def fitter(x: Array, y: Array, **choices: Any) -> Callable[[float], Fit]:
    """The timed work: phi_data_create, phi_fit and copying the coefficients out."""
    context, options = open_context(choices.pop("memory_limit", 0)), fit_options(**choices)
    return lambda _: unpack(fit_model(context, x, y, options))


def gradient_taker(x: Array, y: Array, loss: str, w: Array) -> Callable[[float], Fit]:
    """The timed work: phi_risk at the row `w`, whose last value is the intercept."""
    data = create("data_create", open_context(), matrix(x), matrix(y), None)
    options = RiskOptions(loss=number_of("loss", loss), loss_parameter=DEFAULT, row_count=-1)
    risk, gradient = np.empty((1, 1)), np.empty(w.shape)

    def run(_: float) -> Fit:
        call("risk", data, byref(options), matrix(w), buffer(risk), buffer(gradient))
        return Fit(gradient[0, :-1])

    return run


def load_model(path: Path) -> Fit:
    return unpack(create("model_load", bytes(path)))
