"""Turns flash-attn's arguments into flashmoon's."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor

from .._backends import backend_for
from .._ops import attend_by_token

_settings = {"device": "cpu", "precision": "auto"}


def configure(*, device: str = "cpu", precision: Literal["auto", "exact", "fast"] = "auto") -> None:
    """Chooses where and how this module's functions compute, as in `flashmoon.attention`.

    Their tensors stay on the CPU.
    """
    backend_for(device)
    _settings.update(device=device, precision=precision)


def check_axes(function: str, name: str, tensor: Tensor, *axes: str | int) -> None:
    """An axis is a name, or the size that it must have."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{function}: {name} is a {type(tensor).__name__}, but must be a tensor")
    if tensor.ndim != len(axes) or (type(axes[-3]) is int and tensor.size(-3) != axes[-3]):
        expected = ", ".join(map(str, axes))
        raise ValueError(f"{function}: {name} is {list(tensor.shape)}, but must be ({expected})")


def options_of(
    dropout_p: float,
    softmax_scale: float | None,
    causal: bool,
    window_size: Sequence[int],
    softcap: float,
    alibi_slopes: Tensor | None,
) -> dict[str, Any]:
    left, right = window_size
    return {
        "scale": softmax_scale,
        "softcap": softcap if softcap > 0 else None,
        "window_left": left if left >= 0 else None,
        # Unlike `causal`, this allows more queries than keys.
        "window_right": 0 if causal else right if right >= 0 else None,
        "dropout": dropout_p,
        "alibi_slopes": alibi_slopes,
        "precision": _settings["precision"],
    }


def attend(
    q: Tensor, k: Tensor, v: Tensor, return_lse: bool, options: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    return attend_by_token(q, k, v, return_lse, options, _settings["device"])
