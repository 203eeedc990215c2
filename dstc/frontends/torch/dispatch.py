"""A PyTorch model's products, seen where they are dispatched. Importing this imports PyTorch."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakSet

import torch
from torch.backends import mkldnn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.parameter import is_lazy
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

_MULTIPLIES = re.compile(r"(mm|conv\dd|convolution|linear|attention|rnn|transformer)(_|$)")
"""The names of operators that hide products."""


class TorchProduct(NamedTuple):
    """One run of the core. Its fields are a workload's, with tensors for the arrays."""

    fields: dict[str, Any]
    macs: int
    has_weights: bool
    part: int | None = None
    """Within a batch, such as attention's heads."""


@dataclass
class _Call:
    """A module that is running."""

    name: str
    module: Any
    products: int = 0

    def name_next(self) -> str:
        """A layer's product has the layer's name, and any other a number within its module."""
        self.products += 1
        is_layer = "weight" in dir(self.module) and self.products == 1
        return self.name if is_layer else f"{self.name}.product{self.products}"


class Observer(TorchDispatchMode):  # type: ignore[misc]
    """Hands over each product with its name, and the names of the modules that it is inside."""

    def __init__(self, model: Any, take: Callable[[str, list[str], TorchProduct], None]) -> None:
        super().__init__()
        self.macs = 0
        """Of the whole model, by PyTorch's own formulas wherever it has one."""
        self.missed = Counter[str]()
        """The calls of operators whose products could not be handed over."""
        self._model, self._take = model, take
        self._calls = [_Call(type(model).__name__.lower(), model)]
        self._weights, self._buffers = (
            WeakSet(_storage(each) for each in tensors if not is_lazy(each))
            for tensors in (model.parameters(), model.buffers())
        )

    def run(self, input: Any) -> None:
        """Once, in evaluation mode, and with attention and LSTMs made of plain products."""
        with ExitStack() as undo:
            for name, module in self._model.named_modules():
                undo.callback(setattr, module, "training", module.training)
                if name and not isinstance(module, torch.jit.ScriptModule):
                    self._follow(name, module, undo)
            self._model.eval()
            with torch.inference_mode(False), torch.no_grad(), sdpa_kernel(SDPBackend.MATH):
                with _Unfused(self._weights), self:
                    if isinstance(input, Mapping):
                        self._model(**input)
                    else:
                        self._model(*(input if isinstance(input, tuple) else (input,)))

    def _follow(self, name: str, module: Any, undo: ExitStack) -> None:
        def enter(*_: Any) -> None:
            self._calls.append(_Call(name, module))

        def leave(*_: Any) -> None:
            self._calls.pop()

        undo.enter_context(module.register_forward_pre_hook(enter))
        undo.enter_context(module.register_forward_hook(leave, always_call=True))

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, packet = kwargs or {}, func.overloadpacket
        result = func(*args, **kwargs)
        products = list(self._products(packet.__name__, args, kwargs, result))
        formula = flop_registry.get(packet)
        own = sum(product.macs for product in products)
        macs = formula(*args, **kwargs, out_val=result) // 2 if formula else own
        self.macs += macs
        if products:
            self._hand_over(products)
        elif macs or (not formula and _MULTIPLIES.search(packet.__name__)):
            self.missed[packet.__name__] += 1
        self._mark_weights(_tensors((args, kwargs)), _tensors(result))
        return result

    def _hand_over(self, products: list[TorchProduct]) -> None:
        name = self._calls[-1].name_next()
        for product in products:
            index = "" if product.part is None else f"[{product.part}]"
            self._take(name + index, [each.name for each in self._calls], product)

    def _mark_weights(self, given: list[Any], made: list[Any]) -> None:
        """What is made from weights and buffers alone, such as a cast or a masking, is weights."""
        storages = list(map(_storage, given))
        constant = all(each in self._weights or each in self._buffers for each in storages)
        if constant and any(each in self._weights for each in storages):
            self._weights.update(map(_storage, made))
        else:
            self._weights.difference_update(map(_storage, made))

    def _products(
        self, operator: str, args: Any, kwargs: Any, result: Any
    ) -> Iterator[TorchProduct]:
        match operator:
            case "mm" | "bmm" | "mv" | "dot" if result.numel() and args[0].numel():
                yield from self._matrices(args[0], args[1], None)
            case "addmm" | "baddbmm" | "addmv" if result.numel() and args[1].numel():
                # Where the product is scaled, the host does that and adds C.
                beta, plain = kwargs.get("beta", 1), kwargs.get("alpha", 1) == 1
                c = args[0].double().expand(result.shape) * beta if beta and plain else None
                yield from self._matrices(args[1], args[2], c)
            case "convolution" if result.numel():
                yield from _convolution(result, *args)

    def _matrices(self, a: Any, b: Any, c: Any) -> Iterator[TorchProduct]:
        """Weights on the left are moved to B, and a batch that shares its B is one product."""
        left, right = (_storage(each) in self._weights for each in (a, b))
        a, b = a.to_dense(), b.to_dense()
        a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        a, b = (each if each.ndim == 3 else each[None] for each in (a, b))
        c = None if c is None else c.reshape(*a.shape[:2], b.shape[2])
        if left and not right:
            a, b, c = b.mT, a.mT, None if c is None else c.mT
        if b.stride(0) == 0:
            a, b, c = a.flatten(0, 1)[None], b[:1], None if c is None else c.flatten(0, 1)[None]
        for index in range(len(a)):
            fields = {"a": a[index], "b": b[index], "c": None if c is None else c[index]}
            macs = a[index].numel() * b.shape[2]
            yield TorchProduct(fields, macs, left or right, index if len(a) > 1 else None)


class _Unfused(TorchFunctionMode):  # type: ignore[misc]
    """Keeps calls on the paths that dispatch whole products.

    Under any such mode, PyTorch's own transformer layers also leave their fused kernels.
    """

    def __init__(self, weights: WeakSet[Any]) -> None:
        super().__init__()
        self._weights = weights

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        with ExitStack() as undo:
            if func is torch.nn.functional.linear and len(args) > 1:
                args = args[0].contiguous(), *args[1:]  # or its bias is added apart
                self._weights.add(_storage(args[1]))
            elif func is torch.lstm:
                undo.callback(setattr, mkldnn, "enabled", mkldnn.enabled)
                mkldnn.enabled = False
            return func(*args, **kwargs or {})


def _convolution(result: Any, x: Any, w: Any, bias: Any, *settings: Any) -> Iterator[TorchProduct]:
    stride, padding, dilation, transposed, _, groups = settings
    if transposed:  # each pixel times all the taps; the host adds up where they overlap
        for group, pixels in enumerate(x.chunk(groups, 1)):
            a, b = pixels.movedim(1, -1).flatten(0, -2), w.chunk(groups)[group].flatten(1)
            yield TorchProduct(
                {"a": a, "b": b}, len(a) * b.numel(), True, group if groups > 1 else None
            )
    elif x.ndim <= 4:
        if x.ndim == 3:
            x, w = x[:, :, None], w[:, :, None]
            stride, padding, dilation = (1, *stride), (0, *padding), (1, *dilation)
        fields = {"x": x, "w": w, "bias": bias, "groups": groups}
        for key, values, count in (
            ("stride", stride, 2),
            ("padding", padding, 4),
            ("dilation", dilation, 2),
        ):
            fields[key] = tuple(values) * (count // len(values))
        yield TorchProduct(fields, result.numel() * w[0].numel(), True)


def _tensors(tree: Any) -> list[Any]:
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor)]


def _storage(tensor: Any) -> Any:
    """What a tensor shares with its views."""
    if tensor.layout == torch.strided:
        return tensor.untyped_storage()
    return (tensor._values() if tensor.is_sparse else tensor.values()).untyped_storage()
