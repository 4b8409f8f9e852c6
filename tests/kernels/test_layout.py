"""Random signatures: the compiler confirms each reported offset, size and type."""

import random
import subprocess
from pathlib import Path

import pytest

from genlib.kernels.ctype import ArrayType, ScalarType, StructType

SCALARS = {
    "bool": "bool",
    "signed char": "int8",
    "unsigned char": "uint8",
    "short": "int16",
    "uint16_t": "uint16",
    "int": "int32",
    "unsigned": "uint32",
    "int64_t": "int64",
    "size_t": "uint64",
    "unsigned long long": "uint64",
    "__int128": "int128",
    "unsigned __int128": "uint128",
    "float": "float32",
    "double": "float64",
    "__half": "float16",
    "__nv_bfloat16": "bfloat16",
}
OTHERS = ["char3", "short2", "float3", "int4", "double2", "__half2", "Small", "Wide"]
POINTERS = ["float *", "const double *", "void *", "int *const *"]
PRELUDE = """
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stddef.h>
#include <stdint.h>
enum class Small : char { A }; enum Wide { B = 1LL << 40 };
"""


class Generator:
    """Writes random declarations, and remembers the path and type of every leaf."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.leaves = {name: {"": name} for name in (*SCALARS, *OTHERS, *POINTERS)}
        self.structs = []

    def members(self, prefix, count, shapes=((),)):
        declarations, leaves = [], {}
        small = [name for name in self.structs if len(self.leaves[name]) < 12]
        for index in range(count):
            nested = small and self.random.random() < 0.35
            kind = self.random.choice(
                small if nested else [*SCALARS, *OTHERS, *POINTERS]
            )
            shape = self.random.choice(shapes)
            name = f"{prefix}_{index}"
            declarations.append(f"{kind} {name}{''.join(f'[{n}]' for n in shape)}")
            last = name + "".join(f"[{n - 1}]" for n in shape)
            leaves |= {f".{last}{at}": leaf for at, leaf in self.leaves[kind].items()}
        return declarations, leaves

    def struct(self, name):
        shapes = [(), (), (), (3,), (2, 2)]
        members, leaves = self.members(name, self.random.randint(1, 4), shapes)
        align = self.random.choice(["", "", "", "__align__(16) "])
        self.leaves[name] = leaves
        self.structs.append(name)
        return f"struct {align}{name} {{ {'; '.join(members)}; }};\n"


def leaves_of(ctype, path, offset):
    """Each leaf's path, offset and type. Of an array, the last element counts."""
    if isinstance(ctype, StructType):
        for field in ctype.fields:
            yield from leaves_of(
                field.type, f"{path}.{field.name}", offset + field.offset
            )
    elif isinstance(ctype, ArrayType):
        last = ctype.count - 1
        at = offset + last * ctype.element.size
        yield from leaves_of(ctype.element, f"{path}[{last}]", at)
    else:
        yield path, offset, ctype


@pytest.mark.parametrize("seed", [1, 2])
def test_random_signatures_have_the_compilers_layout(
    seed, compiler, toolkit, build_files
):
    generator = Generator(seed)
    source = PRELUDE + "".join(generator.struct(f"S{n}") for n in range(25))
    checks, expected = [], {}
    for name in (f"k{n}" for n in range(40)):
        parameters, expected[name] = generator.members(
            "p", generator.random.randint(1, 6)
        )
        source += f"__global__ void {name}({', '.join(parameters)}) {{}}\n"
        checks.append(f"struct {name}_block {{ {'; '.join(parameters)}; }};")

    (unit,) = build_files(source, archs=("compute_80",)).units

    assert (unit.compiler, unit.left_out) == (compiler, ())
    assert {kernel.name for kernel in unit.kernels} == set(expected)
    for kernel in unit.kernels:
        block, facts, found = f"{kernel.name}_block", [], {}
        for each in kernel.parameters:
            declared = f"decltype({block}::{each.name})"
            facts.append(f"std::is_same_v<{declared}, {each.spelling}>")
            facts.append(f"sizeof({declared}) == {each.size}")
            facts.append(f"alignof({declared}) == {each.alignment}")
            for path, offset, leaf in leaves_of(each.type, each.name, each.offset):
                found[f".{path}"] = leaf.dtype if isinstance(leaf, ScalarType) else None
                facts.append(f"offsetof({block}, {path}) == {offset}")
                facts.append(f"sizeof((({block} *)0)->{path}) == {leaf.size}")
        assert found == {at: SCALARS.get(c) for at, c in expected[kernel.name].items()}
        checks += [f"static_assert({fact});" for fact in facts]
    Path("check.cu").write_text("#include <type_traits>\n" + source + "\n".join(checks))
    subprocess.run([toolkit.nvcc, "--ptx", "check.cu"], check=True)
