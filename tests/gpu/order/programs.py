"""Seeded random programs, each run on the GPU and, step by step, in NumPy."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gpu.order import racing
from gpu.order.launches import N, add

import cu

STEPS = 160
_DELAYS = (0, 0, 0, 30, 200, 1000, 2500)
_MOST_GRAPHS = 4


@dataclass(eq=False)
class Memory:
    """One allocation, and the values that it would hold if the steps ran in sequence."""

    name: str
    model: np.ndarray
    aliases: dict[str, Any]
    """By a suffix for the name: the original (""), and views and wrappers of all of it."""
    library: Any = None
    """The library that may work on it. Two could race without a call of `cu`."""

    @property
    def original(self):
        return self.aliases[""]

    @property
    def is_pinned(self):
        return isinstance(self.original, np.ndarray)


class Part(NamedTuple):
    array: Any
    model: np.ndarray
    text: str

    def __str__(self):
        return self.text


@dataclass
class Recording:
    """What the steps of a capture may use, and what they did."""

    streams: dict[str, Any]
    memories: list[Memory]
    effects: list[Any] = field(default_factory=list)
    used: list[tuple[Memory, Any]] = field(default_factory=list)


class Replayable(NamedTuple):
    name: str
    graph: Any
    effects: list[Any]
    kept: list[Any]
    """PyTorch leaves it to the user to keep a graph's tensors."""


class Program:
    """`features` may have "views" and "graphs". `libraries` is by name."""

    def __init__(self, ctx, seed, libraries, features, **stream_options):
        self.log, self.errors = [], []
        self._ctx, self._random = ctx, random.Random(seed)
        self._libraries, self._features = libraries, features
        self._recording, self._graphs, self._count = None, [], 0
        self._raw_mix = racing.mix.function(ctx)
        flags = {"blocking": 0, "non_blocking": cu.StreamFlags.NON_BLOCKING}
        self._own_streams = {
            f"{kind}{number}": ctx.stream_create(flags[kind], **stream_options)
            for kind in flags
            for number in (1, 2)
        }
        self._their_streams = {
            library: {f"{name}_{k}": v for k, v in library.streams().items()}
            for name, library in libraries.items()
        }
        self.streams = self._some_streams()
        pinned = ctx.pinned(N, np.int32)
        pinned[:] = np.arange(N)
        self.memories = [Memory("pinned", pinned.copy(), {"": pinned})]
        for library in libraries.values():
            library.use(library.default)
        for library in [None] * 4 + [*libraries.values()] * 2:
            self._allocate(library)

    def _some_streams(self):
        """Only some, since a program that often uses the legacy stream seldom races."""
        streams = {"None": None, "LEGACY": cu.Stream.LEGACY}
        streams |= {"PER_THREAD": cu.Stream.PER_THREAD, **self._own_streams}
        for theirs in self._their_streams.values():
            streams |= theirs
        names = self._random.sample(list(streams), 4)
        return {name: streams[name] for name in [*names, *list(self._own_streams)[2:]]}

    def run(self, steps=STEPS):
        """Runs the first `steps`. Then `errors` tells what differed from the model."""
        try:
            for step in self._random.choices(self._steps(), k=STEPS)[:steps]:
                if not self.errors:
                    step()
            self._ctx.synchronize()
            for memory in self.memories:
                self._compare(Part(memory.original, memory.model, memory.name), memory)
        finally:
            # A PyTorch graph that is collected during a later capture would break it.
            self._graphs.clear()
        return self

    def _queueing_steps(self):
        launches = [self._launch] * 6 + [self._launch_struct, self._launch_raw]
        return launches + [self._copy] * 3 + [self._memset]

    def _steps(self):
        steps = self._queueing_steps() * 2 + [self._replace] * 2
        steps += [self._add_unordered, self._launch_in_thread]
        steps += [self._read, self._call_without_stream]
        if self._libraries:
            steps += [self._operate] * 7 + [self._switch] * 2
        if "views" in self._features:
            steps += [self._export, self._wrap] * 2 + [self._drop_alias]
        if "graphs" in self._features:
            steps += [self._capture] + [self._replay] * 5
        if "graphs" in self._features and "torch" in self._libraries:
            steps += [self._capture_in_torch]
        return steps

    # Choices.

    def _pick(self, named):
        return self._random.choice(list(named.items()))

    def _stream(self):
        return self._pick((self._recording or self).streams)

    def _parts(self, count, is_fit=lambda memory: True, is_alias_fit=lambda _: True):
        """Slices of one length from different allocations; or none, if too few fit."""
        memories = [
            memory
            for memory in (self._recording or self).memories
            if is_fit(memory) and any(map(is_alias_fit, memory.aliases.values()))
        ]
        if len(memories) < count:
            return []
        n = self._random.choice((N, N, N // 2, N // 4, self._random.randint(1, N)))
        chosen = self._random.sample(memories, count)
        return [self._part(memory, n, is_alias_fit) for memory in chosen]

    def _part(self, memory, n, is_alias_fit=lambda _: True):
        fit = {k: alias for k, alias in memory.aliases.items() if is_alias_fit(alias)}
        suffix, array = self._pick(fit)
        if self._recording:
            self._recording.used.append((memory, array))
        if n == N:
            return Part(array, memory.model, memory.name + suffix)
        start = self._random.choice((0, N - n, self._random.randint(0, N - n)))
        span = slice(start, start + n)
        text = f"{memory.name}{suffix}[{start}:{start + n}]"
        return Part(array[span], memory.model[span], text)

    def _numbers(self):
        """An operand, and a delay."""
        return self._random.randint(1, 999), self._random.choice(_DELAYS)

    def _name(self, stem):
        self._count += 1
        return f"{stem}{self._count}"

    def _did(self, text, effect=None):
        """Logs a step, and applies it to the model, or keeps that for the replays."""
        self.log.append("    " * bool(self._recording) + text)
        if effect and self._recording:
            self._recording.effects.append(effect)
        elif effect:
            effect()

    # Steps that queue work, and can be captured.

    def _mix(self, how, launch, parts, stream):
        (y, x), (k, us), n = parts, self._numbers(), len(parts[0].model)
        effect = partial(_mix, y.model, x.model, k)
        self._did(f"{how}({y}, {x}, us={us}, stream={stream[0]})", effect)
        launch(y.array, x.array, k, n, us, threads=n, stream=stream[1])

    def _launch(self):
        self._mix("mix", racing.mix, self._parts(2), self._stream())

    def _launch_struct(self):
        def launch(y, x, *numbers, **options):
            racing.mix_pair(racing.Pair(y=y, x=x), *numbers, **options)

        self._mix("mix_pair", launch, self._parts(2), self._stream())

    def _launch_raw(self):
        is_marked = self._random.random() < 0.5

        def launch(y, x, *numbers, **options):
            x = cu.readonly(x) if is_marked else x
            self._raw_mix.launch(y, x, *map(np.int32, numbers), **options)

        how = "raw_mix_readonly" if is_marked else "raw_mix"
        self._mix(how, launch, self._parts(2), self._stream())

    def _copy(self):
        (y, x), (where, stream) = self._parts(2), self._stream()
        effect = partial(np.copyto, y.model, x.model)
        if self._uses_method(y, stream):
            self._did(f"{y}.copy_from({x}, stream={where})", effect)
            return y.array.copy_from(x.array, stream=stream)
        name = f"{_copy_function(y, x)}_async"
        self._did(f"{name}({y}, {x}, stream={where})", effect)
        getattr(self._ctx, name)(y.array, x.array, stream=_borrowed(stream))

    def _memset(self):
        (y,), (where, stream) = self._parts(1, _is_on_device), self._stream()
        if self._uses_method(y, stream):
            self._did(f"{y}.zero(stream={where})", partial(y.model.fill, 0))
            return y.array.zero(stream=stream)
        k, _ = self._numbers()
        self._did(f"memset_d32_async({y}, stream={where})", partial(y.model.fill, k))
        self._ctx.memset_d32_async(y.array, k, stream=_borrowed(stream))

    def _uses_method(self, part, stream):
        """With no stream, a `Buffer`'s method waits for its result, as no capture can."""
        if self._recording and stream is None:
            return False
        return _is_buffer(part.array) and self._random.random() < 0.5

    def _operate(self):
        """An operation of a library's own, on its current stream."""
        name, library = self._pick(self._libraries)
        if self._recording:
            name, library = "torch", self._libraries["torch"]
        parts = self._parts(2, lambda m: m.library is library, _is_foreign)
        (y, x), (k, us) = parts, self._numbers()
        is_scalar = self._random.random() < 0.5
        effect = partial(np.add, y.model, k if is_scalar else x.model, out=y.model)
        self._did(f"{name}: pause({us}); {y} += {k if is_scalar else x}", effect)
        library.pause(us)
        target = y.array
        target += k if is_scalar else x.array

    # Other steps.

    def _add_unordered(self):
        """Only on memory that no library has, since none waits for an unordered call."""
        for y in self._parts(
            1, lambda memory: _is_ours(memory) and _is_on_device(memory)
        ):
            for _ in range(2):
                (k, us), (where, stream) = self._numbers(), self._stream()
                effect = partial(np.add, y.model, k, out=y.model)
                self._did(f"add(unordered({y}), us={us}, stream={where})", effect)
                add(cu.unordered(y.array), k, us, stream, len(y.model))

    def _launch_in_thread(self):
        """Only on memory that no library has, since current streams are a thread's."""
        if parts := self._parts(2, _is_ours):
            stream = self._pick({"PER_THREAD": cu.Stream.PER_THREAD, **self.streams})
            with ThreadPoolExecutor(1) as pool:
                how = "in a new thread: mix"
                pool.submit(self._mix, how, racing.mix, parts, stream).result()

    def _call_without_stream(self):
        y, x = self._parts(2)
        name = _copy_function(y, x)
        self._did(f"{name}({y}, {x})", partial(np.copyto, y.model, x.model))
        getattr(self._ctx, name)(y.array, x.array)

    def _read(self):
        memory = self._random.choice(list(filter(_is_on_device, self.memories)))
        part = self._part(memory, N // 2)
        self._did(f"read({part})")
        self._compare(part, memory)

    def _compare(self, part, memory):
        if _is_foreign(part.array):
            found = memory.library.read(part.array)
        else:
            found = part.array if memory.is_pinned else part.array.to_host()
        if len(wrong := np.flatnonzero(found != part.model)):
            where = f"from {wrong[0]} to {wrong[-1]}"
            self.errors.append(f"after line {len(self.log)}, {part} is wrong {where}")

    def _allocate(self, library):
        (k, us), (where, stream) = self._numbers(), self._stream()
        name = self._name(library.name if library else "buffer")
        model = np.full(N, k, np.int32)
        if library:
            self._did(f"{name} = full()")
            array = library.full(k)
        elif self._random.random() < 0.3:
            self._did(f"{name} = to_device(stream={where})")
            array = self._ctx.to_device(model.copy(), stream=stream)
        else:
            self._did(f"{name} = empty(stream={where})")
            array = self._ctx.empty(N, np.int32, stream=stream)
            where, stream = self._random.choice([(where, stream), self._stream()])
            self._did(f"fill({name}, us={us}, stream={where})")
            racing.fill(array, k, N, us, threads=N, stream=stream)
        self.memories.append(Memory(name, model, {"": array}, library))

    def _replace(self):
        """Drops memory that a kernel is yet to read, and allocates the like at once."""
        self._allocate(self._drop())

    def _drop(self):
        old = self._random.choice(list(filter(_is_on_device, self.memories)))
        self.memories.remove(old)
        parts = [self._part(m, N) for m in (self._random.choice(self.memories), old)]
        self._mix("mix", racing.mix, parts, self._stream())
        self._did(f"del {old.name}")
        return None if _is_buffer(old.original) else old.library

    def _switch(self):
        _, library = self._pick(self._libraries)
        name, stream = self._pick(self._their_streams[library])
        self._did(f"switch to {name}")
        library.switch(stream)

    def _export(self):
        memory = self._random.choice(
            [m for m in self.memories if _is_buffer(m.original)]
        )
        memory.library = memory.library or self._pick(self._libraries)[1]
        way = self._random.choice(("from_dlpack", "from_dlpack", "from_interface"))
        suffix = self._name(f"_in_{memory.library.name}")
        self._did(f"{memory.name}{suffix} = {way}({memory.name})")
        memory.aliases[suffix] = getattr(memory.library, way)(memory.original)

    def _wrap(self):
        memory = self._random.choice(list(filter(_is_on_device, self.memories)))
        inner, suffix = self._part(memory, N), self._name("_wrapped")
        array, wrap = inner.array, partial(cu.Buffer.from_pointer, shape=N, dtype="i4")
        if self._random.random() < 0.5:
            self._did(f"{memory.name}{suffix} = from_pointer({inner})")
            memory.aliases[suffix] = wrap(array)
        else:
            self._did(f"{memory.name}{suffix} = from_pointer(address, owner={inner})")
            address = (
                array.value if _is_buffer(array) else memory.library.address(array)
            )
            memory.aliases[suffix] = wrap(address, owner=array)

    def _drop_alias(self):
        memory = self._random.choice(self.memories)
        if suffix := self._pick(memory.aliases)[0]:
            self._did(f"del {memory.name}{suffix}")
            del memory.aliases[suffix]

    # Graphs.

    def _record(self, streams, memories, steps):
        recording = self._recording = Recording(streams, memories)
        try:
            for step in self._random.choices(steps, k=self._random.randint(2, 6)):
                step()
        finally:
            self._recording = None
        return recording

    def _capture(self):
        name, event = self._name("batch"), self._ctx.event_create()
        names = self._random.sample(list(self._own_streams), self._random.randint(1, 2))
        streams = {each: self._own_streams[each] for each in names}
        origin, *branches = streams.values()
        self._did(f"with {' forked to '.join(names)}.capture() as {name}:")
        with origin.capture() as batch:
            for branch in branches:
                event.record(origin)
                branch.wait_event(event)
            steps = self._queueing_steps()
            recording = self._record({"None": None, **streams}, self.memories, steps)
            for branch in branches:
                event.record(branch)
                origin.wait_event(event)
        self._keep(Replayable(name, batch, recording.effects, []))

    def _capture_in_torch(self):
        name, torch = self._name("torch_graph"), self._libraries["torch"]
        cuda, graph = torch.module.cuda, torch.module.cuda.CUDAGraph()
        memories = [
            memory
            for memory in filter(_is_on_device, self.memories)
            if memory.library in (None, torch)
        ]
        self._did(f"with torch.cuda.graph({name}):")
        with cuda.graph(graph):
            streams = {"None": None, "current": cuda.current_stream()}
            steps = self._queueing_steps() + [self._operate] * 4
            recording = self._record(streams, memories, steps)
        for memory, _ in recording.used:
            memory.library = torch
        tensors = [array for _, array in recording.used if _is_foreign(array)]
        self._keep(Replayable(name, graph, recording.effects, tensors))

    def _keep(self, replayable):
        self._graphs.append(replayable)
        if len(self._graphs) > _MOST_GRAPHS:
            self._did(f"del {self._graphs.pop(0).name}")

    def _replay(self):
        if not self._graphs:
            return self._capture()
        name, graph, effects, _ = self._random.choice(self._graphs)
        if isinstance(graph, cu.Batch):
            where, stream = self._stream()
            self._did(f"{name}.launch({where})")
            graph.launch(stream)
        else:
            self._did(f"{name}.replay()")
            graph.replay()
        for effect in effects:
            effect()


def _mix(y, x, k):
    y[:] = 3 * y + x + k


def _borrowed(stream):
    return None if stream is None else cu.Stream.from_object(stream)


def _copy_function(y, x):
    to, source = ("h" if isinstance(p.array, np.ndarray) else "d" for p in (y, x))
    return f"memcpy_{source}to{to}"


def _is_buffer(array):
    return isinstance(array, cu.Buffer)


def _is_foreign(array):
    return not isinstance(array, cu.Buffer | np.ndarray)


def _is_on_device(memory):
    return not memory.is_pinned


def _is_ours(memory):
    return memory.library is None
