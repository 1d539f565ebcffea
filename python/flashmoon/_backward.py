"""Attention's backward pass, for programs without autograd."""

from typing import Any, Generic, NamedTuple, Unpack

from . import _native
from ._arrays import A, Array, convert_lists
from ._attention import Options
from ._backends import backend_for


class Gradients(NamedTuple, Generic[A]):
    """Each has its array's shape and dtype. `dsinks` is f32, and None without `sinks`."""

    dq: A
    dk: A
    dv: A
    dsinks: A | None


def attention_backward(
    q: A,
    k: Array,
    v: Array,
    out: Array,
    lse: Array,
    dout: Array,
    *,
    dlse: Array | None = None,
    **options: Unpack[Options],
) -> Gradients[A]:
    """The gradients of a loss by q, k, v and the sinks, from `dout`, its gradient by `out`.

    `out` and `lse` are the results of `attention` with the same options. Give `dlse` if the loss
    depends on lse too. Pages and an 8-bit cache are refused. The device "reference" returns f64.
    """
    for name in options.keys() - Options.__optional_keys__:
        raise TypeError(f"attention_backward: there is no option {name!r}")
    given: dict[str, Any] = dict(options)
    backend = backend_for(given.pop("device", "cpu"))
    convert_lists(given)
    return Gradients(*_native.attend_backward(backend, (q, k, v, out, lse, dout, dlse), given))
