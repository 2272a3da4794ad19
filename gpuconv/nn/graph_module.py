"""A model whose `forward` is a program: what a file or an importer gives."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpuconv.errors import Error
from gpuconv.nn.containers import Sequential
from gpuconv.nn.module import MODEL_ATTRIBUTES, Module
from gpuconv.nn.parameter import Parameter
from gpuconv.nn.tape import current_tape
from gpuconv.nn.traced import Traced, nested
from gpuconv.nn.tracing import program_of
from gpuconv.nn.tree import Description, ModuleTree
from gpuconv.program.program import PARAMETER, Call, Program, outputs_by_name
from gpuconv.program.replaying import Replay
from gpuconv.text import join, listing

Member = ModuleTree | Parameter


class GraphModule(Module):
    """A loaded model, or a module inside one.

    Its layers are attributes, or items by name or number. Each can be read, called, frozen or replaced.
    """

    _program: Program
    _description: Description
    _members: dict[str, Member]
    _path: str

    def __init__(
        self,
        program: Program,
        description: Description | None = None,
        members: Mapping[str, Member] = {},
        path: str = "",
        is_layer: bool = False,
    ) -> None:
        """`path` is its place in the model that the program is of."""
        description = description or Description("GraphModule", {})
        vars(self).update(
            _program=program, _description=description, _members=dict(members), _path=path, is_layer=is_layer
        )
        vars(self)["is_batched"] = program.is_batched

    @classmethod
    def of(cls, model: Module, program: Program | None = None, prunes: bool = False) -> "GraphModule":
        """It shares the model's parameters. One that `prunes` has only the members that `program` uses."""
        whole = program or program_of(model)
        named = dict(model.named_parameters())
        used: set[object] = {call.module for call in whole.calls}
        used |= {named[x.attributes["name"]] for x in whole.instructions if x.primitive == PARAMETER}
        graph = cls._twin(model, "", whole, used if prunes else None)
        for name in MODEL_ATTRIBUTES:
            setattr(graph, name, getattr(model, name))
        return graph

    @classmethod
    def _twin(
        cls, module: ModuleTree, path: str, program: Program, kept: set[object] | None
    ) -> "GraphModule":
        """`kept` holds parameters and modules' paths. None keeps all."""
        members: dict[str, Member] = {}
        for name, member in module.members():
            if isinstance(member, Parameter) and (kept is None or member in kept):
                members[name] = member
            elif isinstance(member, ModuleTree):
                child = cls._twin(member, join(path, name), program, kept)
                if kept is None or child._members or child._path in kept:
                    members[name] = child
        return cls(program, module.describe(), members, path, module.is_layer and bool(path))

    def describe(self) -> Description:
        return self._description

    def members(self) -> Iterator[tuple[str, object]]:
        return iter(self._members.items())

    def input_count(self) -> int:
        return len(self._own_call().inputs)

    def forward(self, *inputs: Traced) -> Any:
        tape, call = current_tape(), self._own_call()
        if not self.is_batched and tape.paths.get(id(self)) != "":
            raise Error(
                "the model's graph mixes the samples of a batch, or has no batch axis, so it can only "
                "predict, and only by itself. Export it with independent samples on axis 0."
            )
        modules = dict(self.named_modules(self._path))
        parameters = {join(self._path, name): parameter for name, parameter in self.named_parameters()}
        prefix = tape.paths.get(id(self), tape.scope)

        def rename(name: str) -> str:
            return join(prefix, name.removeprefix(self._path).removeprefix(".") if self._path else name)

        def substitute(inner: Call, numbers: Sequence[int]) -> list[int] | None:
            module = None if inner.module is None else modules.get(inner.module)
            if module is None or (
                isinstance(module, GraphModule) and module._stands_for(self._program, inner)
            ):
                return None
            result = module(*(Traced(tape, number) for number in numbers))
            return [x.number_on(tape) for x in nested(result) if isinstance(x, Traced)]

        replay = Replay(tape, self._program, parameters, rename, substitute)
        outputs = tuple(Traced(tape, x) for x in replay.run(call, [*map(tape.number_of, nested(inputs))]))
        return outputs if call.returns_tuple else outputs[0]

    def _stands_for(self, program: Program, call: Call) -> bool:
        return self._program is program and self._path == call.module

    def _own_call(self) -> Call:
        calls: list[Call] = [call for call in self._program.calls if call.module == self._path]
        if self._path and not calls:
            raise Error(
                f"the saved model never called {self._path!r} by itself, so its file does not say how"
            )
        if self._path and calls[1:] and any(call.has_arguments for call in calls):
            raise Error(
                f"{self._path!r} was saved once for each set of arguments, so it cannot run by itself"
            )
        return calls[0] if self._path else self._program.whole

    def __getattr__(self, name: str) -> Any:
        own = vars(self)
        if name in own.get("_members", ()):
            return own["_members"][name]
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._description.settings:
            value = self._description.settings[name]
            return None if name == "bias" else value
        if any(key.startswith(f"{name}.") for key in self._members):
            return _Group(self, name)
        raise AttributeError(
            f"the loaded {self._description.kind} has no {name!r}, but {listing([*self._members])}"
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in MODEL_ATTRIBUTES or not self.is_constructed:
            super().__setattr__(name, value)
        else:
            self[name] = value

    def __getitem__(self, key: int | str | slice) -> Any:
        if isinstance(key, slice):
            return self._sliced(key)
        owner, name = self._find(key)
        return owner._members[name] if isinstance(owner, GraphModule) else getattr(owner, name)

    def __setitem__(self, key: int | str, value: Member) -> None:
        if key in self._description.settings and key not in self._members:
            raise Error(f"a loaded layer's {key} is part of its program. Replace the layer with a new one.")
        owner, name = self._find(key)
        if owner is not self:
            setattr(owner, name, value)
            return
        old = self._members[name]
        if isinstance(old, Parameter) and not (isinstance(value, Parameter) and value.shape == old.shape):
            raise Error(
                f"{name} must be an nn.Parameter of shape {old.shape}. For new values, use assign(array)."
            )
        if not isinstance(old, Parameter) and not isinstance(value, Module):
            raise Error(f"{name} must be a module, not {value!r}. To leave a layer out, use nn.Identity().")
        if obstacle := self._program.obstacle_to_replacing(
            join(self._path, name), isinstance(old, Parameter)
        ):
            raise Error(
                f"{join(self._path, name)!r} cannot be replaced: {obstacle}. "
                "Replace the block around it, or change the model's source."
            )
        self._members[name] = value
        vars(self)["revision"] = self.revision + 1

    def _sliced(self, span: slice) -> Sequential:
        if self._description.kind not in {"Sequential", "MLPConv"}:
            raise Error(
                f"the loaded {self._description.kind} is no Sequential, so a slice would lose its wiring. "
                "Use model.feature_extractor(name) to end it at a layer."
            )
        part = Sequential({name: self[name] for name in self._children()[span]})
        if self._children()[span][:1] == self._children()[:1]:
            part.channels_first, part.image_format = self.channels_first, self.image_format
        return part

    def __len__(self) -> int:
        return len(self._children())

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        return (self._members[name] for name in self._children())

    def _children(self) -> list[str]:
        return [name for name, member in self._members.items() if isinstance(member, ModuleTree)]

    def _find(self, key: int | str) -> tuple[ModuleTree, str]:
        """A number, a name, or a path as in `feature_maps`."""
        name = self._children()[key] if isinstance(key, int) else key
        if name in self._members:
            return self, name
        for path, module in self.named_modules():
            for own, _ in module.members():
                if join(path, own) == name:
                    return module, own
        raise Error(f"the loaded {self._description.kind} has no {name!r}, but {listing([*self._members])}")


class _Group:
    """The members whose names share a prefix, as those of a list or a dict do."""

    _owner: GraphModule
    _prefix: str

    def __init__(self, owner: GraphModule, prefix: str) -> None:
        vars(self).update(_owner=owner, _prefix=prefix)

    def _names(self) -> list[str]:
        inside = (name for name, _ in self._owner.members() if name.startswith(f"{self._prefix}."))
        return list(dict.fromkeys(name[len(self._prefix) + 1 :].partition(".")[0] for name in inside))

    def _path(self, key: int | str) -> str:
        return join(self._prefix, self._names()[key] if isinstance(key, int) else key)

    def __getitem__(self, key: int | str) -> Any:
        return getattr(self._owner, self._path(key))

    def __setitem__(self, key: int | str, value: Member) -> None:
        self._owner[self._path(key)] = value

    def __len__(self) -> int:
        return len(self._names())

    __getattr__, __setattr__ = __getitem__, __setitem__


def feature_extractor(model: Module, names: Sequence[str]) -> GraphModule:
    program = program_of(model)
    known = outputs_by_name(program.calls, names or None)
    if not names:
        raise Error(f"the model needs the name of a layer. Its layers are {listing([*known], len(known))}.")
    extractor = GraphModule.of(model, program.ending_at([known[name] for name in names]), prunes=True)
    extractor.class_names = None
    return extractor
