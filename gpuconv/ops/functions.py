"""The table of elementwise functions. A row is all that the engine and its files know of one."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

LARGEST = float(np.finfo(np.float32).max)

FUNCTIONS: dict[str, "Function"] = {}


@dataclass(frozen=True)
class Function:
    name: str
    operands: tuple[str, ...]
    value: str
    """A WGSL expression of the operands, each a vec4f. It may call what wgsl/lib/functions.wgsl defines."""
    gradients: tuple[str | None, ...] = ()
    """The same for each operand's gradient, which may also use the result `y` and its gradient `dy`."""
    onnx: str = ""
    """The operator that it is. An operand that has the name of one of its attributes is that attribute."""
    export: Callable[..., Any] | None = None
    """Where that operator is missing or too new: (op, *operands) spells it out, as in op.Mul(x, x)."""
    aten: str = ""
    fold: Callable[..., Any] | None = None
    """NumPy's version, for the functions that sizes and constants need."""

    def derivative(self, index: int) -> "Function | None":
        """It takes only what its expression names, so that a backward pass keeps no other tensor alive."""
        if index >= len(self.gradients) or (expression := self.gradients[index]) is None:
            return None
        named = set(re.findall(r"(?<![\w.])\w+", expression))
        operands = tuple(name for name in ("dy", *self.operands, "y") if name in named)
        suffix = f"_{self.operands[index]}" if sum(map(bool, self.gradients)) > 1 else ""
        return Function(f"{self.name}_gradient{suffix}", operands, expression)


def define(name: str, operands: str, value: str, *gradients: str | None, **names: Any) -> None:
    FUNCTIONS[name] = Function(name, tuple(operands.split()), value, gradients, **names)


def _quotient(a: Any, b: Any) -> Any:
    """As in ONNX, whole numbers round towards zero."""
    return a / b if np.result_type(a, b).kind == "f" else (a - np.fmod(a, b)) // b


def _power(a: Any, b: Any) -> Any:
    return np.power(a, b, dtype=np.float64).astype(a.dtype)


def _gelu(op: Any, x: Any) -> Any:
    return op.Mul(op.Mul(x, op.Add(op.Erf(op.Div(x, math.sqrt(2))), 1.0)), 0.5)


def _tanh_gelu(op: Any, x: Any) -> Any:
    cubic = op.Add(x, op.Mul(op.Pow(x, 3.0), 0.044715))
    return op.Mul(op.Mul(x, op.Add(op.Tanh(op.Mul(cubic, math.sqrt(2 / math.pi))), 1.0)), 0.5)


def _signed_power(op: Any, x: Any, exponent: Any) -> Any:
    return op.Sub(op.Pow(op.Relu(x), exponent), op.Pow(op.Relu(op.Neg(x)), exponent))


def _comparison(name: str, test: str, onnx: str, aten: str, fold: Callable[..., Any]) -> None:
    """On the device, true and false are 1 and 0."""

    def export(op: Any, a: Any, b: Any) -> Any:
        return op.as_float(getattr(op, onnx)(a, b))

    define(name, "a b", test, onnx=onnx, export=export, aten=aten, fold=fold)


# fmt: off
# Arithmetic.
define("add", "a b", "a + b", "dy", "dy", onnx="Add", aten="add", fold=np.add)
define("subtract", "a b", "a - b", "dy", "-dy", onnx="Sub", aten="sub", fold=np.subtract)
define("multiply", "a b", "a * b", "dy * b", "dy * a", onnx="Mul", aten="mul", fold=np.multiply)
define("divide", "a b", "a / b", "dy / b", "-dy * (a / b) / b", onnx="Div", aten="div", fold=_quotient)
define("remainder", "a b", "floored_rest(a, b)", "dy", "-dy * floor(a / b)",
       export=lambda op, a, b: op.Sub(a, op.Mul(op.Floor(op.Div(a, b)), b)), aten="remainder", fold=np.mod)
define("fmod", "a b", "truncated_rest(a, b)", "dy", "-dy * trunc(a / b)",
       export=lambda op, a, b: op.Mod(a, b, fmod=1), aten="fmod", fold=np.fmod)
define("pow", "a b", "c_pow(a, b)", "zero_where(b == vec4f(), dy * b * c_pow(a, b - 1))",
       "zero_where(a == vec4f(), dy * y * log(a))", onnx="Pow", aten="pow", fold=_power)
# Of equal operands, the first takes the gradient.
define("maximum", "a b", "select(a, b, beats(b, a))", "zero_where(b > a, dy)", "only_where(b > a, dy)",
       onnx="Max", aten="maximum", fold=np.maximum)
define("minimum", "a b", "select(a, b, beats(-b, -a))", "zero_where(b < a, dy)", "only_where(b < a, dy)",
       onnx="Min", aten="minimum", fold=np.minimum)
define("neg", "x", "-x", "-dy", onnx="Neg", aten="neg", fold=np.negative)
define("abs", "x", "abs(x)", "dy * sign(x)", onnx="Abs", aten="abs", fold=np.abs)
define("square", "x", "x * x", "2 * x * dy", export=lambda op, x: op.Mul(x, x), aten="square", fold=np.square)
define("reciprocal", "x", "1 / x", "-dy * y * y", onnx="Reciprocal", aten="reciprocal", fold=np.reciprocal)
define("sqrt", "x", "sqrt(x)", "dy / (2 * y)", onnx="Sqrt", aten="sqrt", fold=np.sqrt)
define("rsqrt", "x", "inverseSqrt(x)", "-0.5 * dy * y * y * y",
       export=lambda op, x: op.Reciprocal(op.Sqrt(x)), aten="rsqrt")
define("exp", "x", "bounded_exp(x)", "dy * y", onnx="Exp", aten="exp")
define("log", "x", "log(x)", "dy / x", onnx="Log", aten="log")
define("erf", "x", "erf(x)", "dy * 1.128379167 * bounded_exp(-x * x)", onnx="Erf", aten="erf")
define("floor", "x", "floor(x)", onnx="Floor", aten="floor", fold=np.floor)
define("trunc", "x", "trunc(x)",
       export=lambda op, x: op.Sub(x, op.Mod(x, 1.0, fmod=1)), aten="trunc", fold=np.trunc)
define("ceil", "x", "ceil(x)", onnx="Ceil", aten="ceil", fold=np.ceil)

# Logic.
_comparison("equal", "truth(a == b)", "Equal", "eq", np.equal)
_comparison("less", "truth(a < b)", "Less", "lt", np.less)
_comparison("less_equal", "truth(a <= b)", "LessOrEqual", "le", np.less_equal)
_comparison("greater", "truth(a > b)", "Greater", "gt", np.greater)
_comparison("greater_equal", "truth(a >= b)", "GreaterOrEqual", "ge", np.greater_equal)
define("logical_not", "x", "truth(x == vec4f())", onnx="Not",
       export=lambda op, x: op.as_float(op.Equal(x, 0.0)), aten="logical_not", fold=np.logical_not)
define("logical_and", "a b", "truth((a != vec4f()) & (b != vec4f()))", onnx="And", aten="logical_and",
       export=lambda op, a, b: op.as_float(op.And(op.as_bool(a), op.as_bool(b))), fold=np.logical_and)
define("logical_or", "a b", "truth((a != vec4f()) | (b != vec4f()))", onnx="Or", aten="logical_or",
       export=lambda op, a, b: op.as_float(op.Or(op.as_bool(a), op.as_bool(b))), fold=np.logical_or)
define("where", "condition a b", "select(a, b, condition == vec4f())",
       None, "zero_where(condition == vec4f(), dy)", "only_where(condition == vec4f(), dy)", onnx="Where",
       export=lambda op, condition, a, b: op.Where(op.as_bool(condition), a, b), aten="where", fold=np.where)

# Activations. A NaN passes through each, so that it reaches the loss.
define("relu", "x", "rectified(x)", "only_where(y > vec4f(), dy)", onnx="Relu", aten="relu")
define("leaky_relu", "x alpha", "sloped(x, x, alpha)", "sloped(dy, x, alpha)",
       onnx="LeakyRelu", aten="leaky_relu")
define("prelu", "x slope", "sloped(x, x, slope)", "sloped(dy, x, slope)", "zero_where(x > vec4f(), dy * x)",
       onnx="PRelu", aten="_prelu_kernel")
define("elu", "x alpha", "select(alpha * exp_minus_one(x), x, x > vec4f())",
       "select(dy * alpha * bounded_exp(x), dy, x > vec4f())", onnx="Elu")
# As in PyTorch, these two differ only in their gradients at the bounds, which are numbers.
define("hardtanh", "x low high", "clipped(x, low, high)", "only_where((y > low) & (y < high), dy)",
       export=lambda op, x, low, high: op.Clip(x, low, high), aten="hardtanh")
define("clamp", "x low high", "clipped(x, low, high)", "only_where((x >= low) & (x <= high), dy)",
       export=lambda op, x, low, high: op.Clip(x, low, high))
define("hardsigmoid", "x", "ramp(x)", "dy * ramp_slope(x)",
       export=lambda op, x: op.HardSigmoid(x, alpha=1 / 6), aten="hardsigmoid")
define("hardswish", "x", "x * ramp(x)", "dy * (ramp(x) + x * ramp_slope(x))",
       onnx="HardSwish", aten="hardswish")
define("sigmoid", "x", "logistic(x)", "dy * y * (1 - y)", onnx="Sigmoid", aten="sigmoid")
define("tanh", "x", "bounded_tanh(x)", "dy * (1 - y * y)", onnx="Tanh", aten="tanh")
define("softplus", "x", "log_one_plus_exp(x)", "dy * logistic(x)", onnx="Softplus")
define("silu", "x", "x * logistic(x)", "dy * logistic(x) * (1 + x * logistic(-x))",
       export=lambda op, x: op.Mul(x, op.Sigmoid(x)), aten="silu")
define("mish", "x", "x * mish_gate(x)",
       "dy * (mish_gate(x) + x * logistic(x) * (1 - mish_gate(x) * mish_gate(x)))",
       onnx="Mish", aten="mish")
define("gelu", "x", "x * normal_below(x)",
       "dy * (normal_below(x) + x * 0.398942280 * bounded_exp(-x * x / 2))",
       export=_gelu)
define("tanh_gelu", "x", "x * gelu_gate(x)", "dy * (gelu_gate(x) + x * gelu_gate_slope(x))",
       export=_tanh_gelu)

# For norms. Their gradients at zero are zero.
define("abs_pow", "x exponent", "size_pow(x, exponent)",
       "dy * exponent * sign(x) * size_pow(x, exponent - 1)",
       export=lambda op, x, exponent: op.Pow(op.Abs(x), exponent))
define("signed_pow", "x exponent", "sign(x) * size_pow(x, exponent)",
       "dy * exponent * size_pow(x, exponent - 1)", export=_signed_power)
# The factor that gives a vector of this sum of squares a length of 1. It is 0 for a blank one.
define("inverse_norm", "squares", "zero_where(squares < vec4f(1e-16), inverseSqrt(squares))",
       "-0.5 * dy * y * y * y",
       export=lambda op, squares: op.Reciprocal(op.Sqrt(op.Max(squares, 1e-16))))
# fmt: on
