"""Random signatures, whose values must reach the kernel bit for bit."""

import random
import subprocess
from dataclasses import dataclass

import numpy as np

KERNELS = 24
HEADERS = "#include <cuda_fp16.h>\n#include <vector_types.h>\n"
NUMBERS = {
    "bool": "?",
    "char": "i1",
    "unsigned char": "u1",
    "short": "i2",
    "unsigned short": "u2",
    "int": "i4",
    "unsigned": "u4",
    "long": "i8",
    "unsigned long long": "u8",
    "__half": "f2",
    "float": "f4",
    "double": "f8",
}
VECTORS = {
    "char3": ("i1", 3),
    "ushort2": ("u2", 2),
    "int4": ("i4", 4),
    "float3": ("f4", 3),
    "double2": ("f8", 2),
}


@dataclass
class Sample:
    """A C type, and a value of it."""

    spelling: str
    make: object
    """Given the module, returns the value as a launcher takes it."""
    leaves: list
    """Each number in it: the path of members that leads there, and its bytes."""
    suffix: str = ""


class Source:
    def __init__(self, seed):
        self.random, self.structs = random.Random(seed), []
        self.kernels = [
            [self.sample(depth=0) for _ in range(self.random.randint(1, 9))]
            for _ in range(KERNELS)
        ]

    def number(self, code):
        dtype = np.dtype(code)
        if dtype.kind == "f":
            return dtype.type(self.random.uniform(-1000, 1000))
        low, high = (
            (0, 1) if code == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        )
        return dtype.type(
            self.random.choice([low, high, self.random.randint(low, high)])
        )

    def sample(self, depth):
        choice = self.random.random()
        if choice < 0.3 and depth < 3:
            return self.struct(depth)
        if choice < 0.45:
            name, (code, count) = self.random.choice(list(VECTORS.items()))
            numbers = [self.number(code) for _ in range(count)]
            leaves = [
                (f".{a}", n.tobytes()) for a, n in zip("xyzw", numbers, strict=False)
            ]
            return Sample(name, lambda _: [n.item() for n in numbers], leaves)
        name, code = self.random.choice(list(NUMBERS.items()))
        if choice < 0.65 and depth:
            shape = self.random.choice([(1,), (3,), (2, 3)])
            numbers = [self.number(code) for _ in np.ndindex(shape)]
            array = np.array(numbers).reshape(shape)
            leaves = [(_indices(at), array[at].tobytes()) for at in np.ndindex(shape)]
            return Sample(name, lambda _: array.tolist(), leaves, _indices(shape))
        number = self.number(code)
        return Sample(name, lambda _: number.item(), [("", number.tobytes())])

    def struct(self, depth):
        count = self.random.randint(1, 4)
        members = {f"m{n}": self.sample(depth + 1) for n in range(count)}
        name = f"S{len(self.structs)}"
        aligned = self.random.choice(["", "", "", "", "alignas(64)"])
        body = " ".join(f"{s.spelling} {m}{s.suffix};" for m, s in members.items())
        self.structs.append(f"struct {aligned} {name} {{ {body} }};\n")

        def make(module):
            return getattr(module, name)(
                **{m: s.make(module) for m, s in members.items()}
            )

        leaves = [
            (f".{m}{p}", data) for m, s in members.items() for p, data in s.leaves
        ]
        return Sample(name, make, leaves)

    def device_code(self):
        """Each kernel writes the bytes of its numbers, one after another."""
        text = HEADERS + "".join(self.structs)
        for number, samples in enumerate(self.kernels):
            parameters = "".join(f", {s.spelling} p{n}" for n, s in enumerate(samples))
            copies = "".join(
                f"memcpy(out, &p{n}{path}, {len(data)}); out += {len(data)};\n"
                for n, sample in enumerate(samples)
                for path, data in sample.leaves
            )
            text += (
                f"__global__ void echo{number}(char *out{parameters}) {{\n{copies}}}\n"
            )
        return text

    def host_code(self):
        """Prints the bytes of each argument as the host's compiler lays it out."""
        text = HEADERS + "#include <stdio.h>\n#include <string.h>\n"
        text += "".join(self.structs) + "int main() {\n"
        for sample in (sample for samples in self.kernels for sample in samples):
            text += f"{{ static {sample.spelling} v;\n"
            for path, data in sample.leaves:
                escaped = "".join(f"\\x{byte:02x}" for byte in data)
                text += f'memcpy((void *)&v{path}, "{escaped}", {len(data)});\n'
            text += "for (size_t i = 0; i < sizeof v; i++)\n"
            text += 'printf("%02x", ((unsigned char *)&v)[i]); puts(""); }\n'
        return text + "}\n"


def _indices(numbers):
    return "".join(f"[{number}]" for number in numbers)


def test_packed_arguments_match_the_compilers_layout(
    toolkit, load_once, launching, ctx, driver, tmp_path
):
    source = Source(seed=0)
    (tmp_path / "layout.cpp").write_text(source.host_code())
    includes = [f"-I{folder}" for folder in toolkit.include_dirs]
    command = ["g++", *includes, "layout.cpp", "-o", "layout"]
    subprocess.run(command, cwd=tmp_path, check=True)
    lines = iter(subprocess.check_output([tmp_path / "layout"], text=True).split())

    module = load_once(source=source.device_code(), archs="compute_80")
    out = ctx.empty(1, "i1")
    for number, samples in enumerate(source.kernels):
        expected = [next(lines) for _ in samples]
        values = [sample.make(module) for sample in samples]
        for _ in ("the general way", "the fast way"):
            getattr(module, f"echo{number}")(out, *values, grid=1, block=1)
            assert [data.hex() for data in driver.launches[-1][-1][1:]] == expected
