"""Gradients, Jacobians, functions with a gradient of your own, and the gradient checker."""

from sievegrad._errors import GradcheckError
from sievegrad.autograd import functional
from sievegrad.autograd._check import (
    GradcheckDoubt,
    GradcheckFailure,
    GradcheckReport,
    gradcheck,
    gradgradcheck,
    to_strided_form,
)
from sievegrad.autograd._function import Function, FunctionCtx
from sievegrad.autograd._passes import backward, grad
from sievegrad.autograd._sparse_derivatives import SparseHessian, SparseJacobian

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckDoubt",
    "GradcheckError",
    "GradcheckFailure",
    "GradcheckReport",
    "SparseHessian",
    "SparseJacobian",
    "backward",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "to_strided_form",
]
