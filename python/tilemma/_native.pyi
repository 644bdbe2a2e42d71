from typing import Any, TypedDict

from typing_extensions import Unpack

from ._policy import Policy

version: str

class Error(ValueError): ...

class Operation(TypedDict, total=False):
    c: Any
    out: Any
    out_dtype: Any
    alpha: float
    beta: float
    bias: Any
    activation: str | None
    scale_a: Any
    scale_b: Any
    policy: Policy | str | None

def matmul(a: Any, b: Any, **operation: Unpack[Operation]) -> Any: ...
def simulate(a: Any, b: Any, *, target: str, **operation: Unpack[Operation]) -> Any: ...
def explain(
    a: Any, b: Any, *, target: str | None, **operation: Unpack[Operation]
) -> tuple[Any, ...]: ...
def diagnose(
    a: Any, b: Any, *, target: str | None, **operation: Unpack[Operation]
) -> dict[str, Any]: ...
def simulate_dot(a: Any, b: Any, c: Any, target: str, instruction: str | None, /) -> Any: ...
def policy_text(policy: Policy | str, /) -> str: ...
def result_type(a: Any, b: Any, /) -> str: ...
def set_num_threads(n: int, /) -> None: ...
def get_num_threads() -> int: ...
