"""The compiled code that a launcher module embeds: chosen, and loaded per context."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import cu
from cu import _header as header
from cu._api.module import module_load_data_ex
from cu._core.driver.capture_mode import relaxed
from cu._core.driver.errors import Error
from cu._core.driver.explain import call
from cu._core.driver.loader import driver_version, release_of
from cu._core.driver.status import driver_error
from cu._core.lifetime.context_state import ContextState, required_context
from cu._core.lifetime.history import READ, UNORDERED, WRITE
from cu._core.lifetime.resource_types import CodeResource, DeviceVariable
from cu._core.lifetime.span import Intent

from .dependents import Dependent
from .green import code_context
from .target import Target

_MODES = {"read": READ, "write": WRITE, "unordered": UNORDERED}
_TEGRA = {53, 62, 72, 87, 88, 101}


class _Arch(NamedTuple):
    """They sort from the least to the most desirable."""

    is_promised: bool
    """False for a cubin that crosses to or from a Tegra GPU, which may refuse it."""
    is_cubin: bool
    number: int
    is_specific: bool
    name: str

    @classmethod
    def of(cls, name: str, gpu: int) -> _Arch:
        kind, _, tail = name.partition("_")
        is_cubin, number = kind == "sm", int(tail.rstrip("af"))
        is_promised = not is_cubin or number == gpu or _TEGRA.isdisjoint((number, gpu))
        return cls(is_promised, is_cubin, number, not tail.isdigit(), name)

    def runs_on(self, gpu: int) -> bool:
        if self.name.endswith("a"):
            return self.number == gpu
        is_portable = not (self.is_cubin or self.is_specific)
        return self.number <= gpu and (is_portable or self.number // 10 == gpu // 10)


def best_arch(names: Iterable[str], gpu: int) -> str | None:
    """Which image to load on a GPU whose compute capability is `gpu`, such as 90."""
    archs = (_Arch.of(name, gpu) for name in names)
    best = max((arch for arch in archs if arch.runs_on(gpu)), default=None)
    return best and best.name


def best_image(
    images: Collection[tuple[str, str]], gpu: int, driver: int
) -> tuple[str, str] | None:
    """Which of `images`, each an architecture and a release, to load with this driver.

    A driver takes cubins up to its own major version, and PTX up to its own release. If
    none is that old, the driver itself gets to refuse one.
    """

    def is_taken(image: tuple[str, str]) -> bool:
        version = _version_of(image[1])
        return (
            version // 1000 * 1000 if image[0].startswith("sm") else version
        ) <= driver

    for offered in (list(filter(is_taken, images)), images):
        if arch := best_arch((name for name, _ in offered), gpu):
            return arch, max(
                (r for name, r in offered if name == arch), key=_version_of
            )
    return None


def _version_of(release: str) -> int:
    major, minor = map(int, release.split("."))
    return 1000 * major + 10 * minor


def inflated(encoded: str) -> bytes:
    import binascii
    import zlib

    return zlib.decompress(binascii.a2b_base64(encoded))


class Images:
    def __init__(self, name: str, release: str) -> None:
        self.name, self._release = name, release
        self.encoded: dict[tuple[str, str], str] = {}
        """By architecture and the compiler's release: the image, deflated and in base64."""
        self.declared: dict[str, str] = {}
        """By symbol: how a kernel may touch each variable that the module declares."""
        self.variables: dict[str, Any] = {}
        """By symbol: the `Variable` of each."""
        self.tables: set[str] = set()
        """The symbols of the variables that may hold addresses."""
        self.owners: dict[str, Images] = {}
        """By symbol: the code that has the variable, among all from the same source."""

    def add(self, arch: str, encoded: str, release: str = "") -> None:
        self.encoded[arch, release or self._release] = encoded

    def contents(self) -> list[str]:
        """Text that changes whenever the code does."""
        return list(self.encoded.values())

    def is_table(self, symbol: str) -> bool:
        return symbol in self.owners.get(symbol, self).tables

    def loaded(self, context: ContextState) -> LoadedCode:
        if id(self) not in context.attachments:
            context = code_context(context)
        return context.attached(self._load, key=id(self))

    def loaded_in(self, ctx: cu.Ctx | None) -> LoadedCode:
        if ctx is None:
            return self.loaded(required_context(self.name))
        return self.loaded(cu.Ctx._check(ctx, "ctx")._context())

    def _load(self, context: ContextState) -> LoadedCode:
        gpu = _capability(context.device)
        chosen = best_image(self.encoded, gpu, driver_version())
        if chosen is None:
            raise driver_error(
                header.CUDA_ERROR_NO_BINARY_FOR_GPU, self.name, advice=self._advice(gpu)
            )
        arch, image = chosen[0], inflated(self.encoded[chosen])
        try:
            with relaxed():
                return LoadedCode(self, context, module_load_data_ex(image), arch)
        except (
            cu.InvalidImageError,
            cu.NoBinaryForGpuError,
            cu.UnsupportedPtxVersionError,
            cu.JitCompilerNotFoundError,
        ) as error:
            advice = f"{arch} was tried; {self._advice(gpu)}"
            raise _advised(error, advice) from None

    def _advice(self, gpu: int) -> str:
        archs: dict[str, list[str]] = {}
        for arch, release in self.encoded:
            archs.setdefault(release, []).append(arch)
        builds = (f"{', '.join(names)} by CUDA {each}" for each, names in archs.items())
        driver = driver_version()
        is_old = driver // 1000 < _version_of(self._release) // 1000
        return (
            f"{self.name} is embedded for {' and '.join(builds)}, and this GPU is "
            f"sm_{gpu} with a driver for CUDA {release_of(driver)}. Generate the module "
            f"with --arch sm_{gpu}" + f" --cuda {driver // 1000}" * is_old
        )


class LoadedCode(Dependent[Images]):
    """One source's code in one context. It is unloaded when either of them goes."""

    def __init__(
        self, images: Images, context: ContextState, module: cu.Module, arch: str
    ) -> None:
        super().__init__(images, context)
        self.context, self.module, self._arch = context, module, arch
        self.resource.is_typed = True
        self.resource.nbytes = sum(
            each._codec.size for each in images.variables.values()
        )
        self._targets: dict[str, Target] = {}
        self._variables: dict[str, tuple[int, int]] = {}
        """The address and size of each variable that a kernel reaches."""

    @property
    def resource(self) -> CodeResource:
        resource = cu.Module._check(self.module, "module")._resource
        assert isinstance(resource, CodeResource)
        return resource

    def target(self, symbol: str, name: str, reached: Mapping[str, str]) -> Target:
        """The kernel `symbol`, which touches the variables as `reached` says."""
        if symbol not in self._targets:
            try:
                with self.context, relaxed():
                    function = cu.module_get_function(self.module, symbol)
            except cu.NotFoundError as error:
                raise self._hidden(error, name) from None
            variables = [self.variable(*each) for each in reached.items()]
            target = Target(
                self.context, function._value, name, self.resource, variables
            )
            target.reaches_table = any(map(self.owner.is_table, reached))
            self._targets.setdefault(symbol, target)
        return self._targets[symbol]

    def variable(self, symbol: str, access: str) -> DeviceVariable:
        if symbol not in self._variables:
            try:
                memory = self.memory(symbol, symbol)
                place = memory._value, memory._size or 0
            except cu.NotFoundError:
                # Only kernels can reach it, so any range of its own will do.
                place = -1 - len(self._variables), 1
            self._variables.setdefault(symbol, place)
        return Intent(symbol, _MODES[access]), *self._variables[symbol]

    def memory(self, symbol: str, name: str) -> cu.DevicePtr:
        try:
            with self.context, relaxed():
                return cu.module_get_global(self.module, symbol)[0]
        except cu.NotFoundError as error:
            raise self._hidden(error, name) from None

    def _hidden(self, error: Error, name: str) -> Error:
        source = self.owner.name
        return _advised(error, f"{source} has no `{name}` when built for {self._arch}")

    def close(self) -> None:
        # A graph may keep the code, but launches are to load it anew.
        for target in self._targets.values():
            target.module = lambda: None
        self.module.close()


def _capability(device: int) -> int:
    attribute = cu.DeviceAttribute
    major = call("cuDeviceGetAttribute", attribute.COMPUTE_CAPABILITY_MAJOR, device)
    minor = call("cuDeviceGetAttribute", attribute.COMPUTE_CAPABILITY_MINOR, device)
    return int(10 * major + minor)


def _advised(error: Error, advice: str) -> Error:
    return driver_error(error.code, error.function, advice=advice, log=error.log)
