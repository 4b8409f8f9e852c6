"""Names and layouts, for inputs that nobody thought of."""

import keyword
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from genlib.bind import naming

WORDS = st.from_regex(r"[A-Z][a-z]{1,5}", fullmatch=True)
C_NAMES = st.tuples(
    st.sampled_from(["", "cu", "CU", "CU_", "CUDA_", "p", "h"]),
    st.from_regex(r"[A-Za-z0-9][A-Za-z0-9_]{0,12}", fullmatch=True)
    | st.sampled_from([*keyword.kwlist, "Class", "none"]),
).map("".join)


@pytest.mark.parametrize(
    ("c_name", "name"),
    [
        ("cuMemGetInfo", "mem_get_info"),
        ("cuMemcpyHtoD", "memcpy_htod"),
        ("cuMemsetD2D32", "memset_d2d32"),
        ("cuMemcpy2D", "memcpy_2d"),
        ("cuCtxGetDevice_v2", "ctx_get_device_v2"),
        ("cuDeviceGetPCIBusId", "device_get_pci_bus_id"),
    ],
)
def test_the_spellings_that_users_depend_on(c_name, name):
    assert naming.snake(c_name) == name


@given(C_NAMES)
def test_a_name_is_legal_python_and_loses_no_letter(c_name):
    for name in (naming.snake(c_name), naming.pascal(c_name), naming.variable(c_name)):
        assert not name or (name.isidentifier() and not keyword.iskeyword(name))
    letters = naming.unprefixed(c_name).replace("_", "").lower()
    assert naming.snake(c_name).replace("_", "").endswith(letters)


@given(st.lists(WORDS, min_size=2, max_size=5))
def test_plain_words_are_joined_by_underscores(words):
    assert naming.snake("cu" + "".join(words)) == "_".join(words).lower()


ENDINGS = st.from_regex(r"[A-Z0-9]{1,3}(_[A-Z0-9]{1,3})?", fullmatch=True)
WITH_FIXTURE = [HealthCheck.function_scoped_fixture]


@settings(max_examples=40, suppress_health_check=WITH_FIXTURE)
@given(st.lists(ENDINGS, min_size=2, max_size=6, unique=True))
def test_a_later_member_renames_no_earlier_one(shop, endings):
    def members(some):
        body = ", ".join(f"CU_KIND_{ending}" for ending in some)
        api = shop.declare(f"typedef enum {{ {body} }} CUkind;").package().api
        return [name for name, _ in api.enums["CUkind"].members.values()]

    names = members(endings)
    assert names[:-1] == members(endings[:-1])
    assert len(set(names)) == len(names)
    assert all(name.isidentifier() for name in names)


SCALARS = [
    "short",
    "int",
    "uint8_t",
    "size_t",
    "float",
    "double",
    "CUwidget",
    "CUresult",
]
LEAVES = st.tuples(st.sampled_from(SCALARS), st.sampled_from(["", "", "[1]", "[3]"]))
MEMBERS = st.recursive(
    LEAVES,
    lambda inner: st.tuples(
        st.sampled_from(["struct", "union", "struct __attribute__((packed))"]),
        st.lists(inner, min_size=1, max_size=4),
    ),
    max_leaves=8,
)


def spelled(member, names):
    kind, inner = member
    if isinstance(inner, list):
        return f"{kind} {{ {' '.join(spelled(each, names) for each in inner)} }};"
    names.append(f"m{len(names)}")
    return f"{kind} {names[-1]}{inner};"


@settings(max_examples=30, suppress_health_check=WITH_FIXTURE)
@given(st.lists(MEMBERS, min_size=1, max_size=5))
def test_a_layout_is_the_c_compilers(shop, members):
    names = ["first"]
    body = " ".join(spelled(member, names) for member in members)
    shop.declare(
        f"typedef struct {{ int first; {body} }} CUsome;", "[types.CUsome.tags]"
    )
    struct = shop.package().api.structs["CUsome"]
    assert [field.name for field in struct.fields] == names
    claims = [
        f"sizeof(CUsome) == {struct.size}",
        f"_Alignof(CUsome) == {struct.alignment}",
    ]
    claims += [
        f"__builtin_offsetof(CUsome, {f.name}) == {f.offset}" for f in struct.fields
    ]
    text = shop.header.read_text() + "".join(
        f'_Static_assert({c}, "");' for c in claims
    )
    subprocess.run(
        ["cc", "-fsyntax-only", "-xc", "-"], input=text, text=True, check=True
    )
