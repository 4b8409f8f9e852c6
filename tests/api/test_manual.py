"""What hovering shows, and the reference that is generated from it."""

import inspect
import re
from pathlib import Path

import pytest

import cu
from api.surface import HEADER, METHODS, function_of

REFERENCE = Path(cu.__file__).with_name("reference")
PAGES = {page.name: page.read_text() for page in REFERENCE.glob("*.md")}
# These are from NVIDIA's pages, and so do not depend on how genlib works them out.
PUBLISHED_ANCHORS = {
    "cuMemAlloc": "MEM_1gb82d2a09844a58dd9e744dc31e8aa467",
    "cuMemHostRegister": "MEM_1gf0a9fe11544326dabd743b7aa6b54223",
    "cuCtxSynchronize": "CTX_1g7a54725f28d34b8c6299f0c6ca579616",
    "cuGetErrorString": "ERROR_1g72758fcaf05b5c7fac5c25ead9445ada",
    "cuMemMap": "VA_1gff1d395423af5c5c75375516959dae56",
    "cuGraphicsGLRegisterBuffer": "GL_1gd530f66cc9ab43a31a98527e75f343a0",
    "cuDeviceComputeCapability": "DEVICE__DEPRECATED_1ge2091bbac7e1fb18c2821612115607ea",
    "cuTensorMapEncodeTiled": "TENSOR__MEMORY_1ga7c7d2aaac9e49294304e755e6f341d7",
}


def said_by(thing):
    return " ".join(thing.__doc__.split())


@pytest.mark.parametrize(("name", "anchor"), PUBLISHED_ANCHORS.items())
def test_a_link_has_the_anchor_that_nvidia_publishes(name, anchor):
    page = f"group__CUDA__{anchor.partition('_1g')[0]}.html"
    assert said_by(function_of(name)).endswith(f"/{page}#group__CUDA__{anchor}")


def test_every_function_shows_its_prototype_and_a_link():
    links = set()
    for name, function in HEADER.functions.items():
        said = said_by(function_of(name))
        assert function.prototype in said, name
        link = said.split()[-1]
        assert link.startswith("https://docs.nvidia.com/"), name
        links.add(link)
        # As NVIDIA's pages spell their anchors since 13.4, and before.
        is_new = cu._header.SINCE.get(name, "") > "13.3"
        anchor = (
            "group__cuda__[a-z0-9_]+_1ga" if is_new else "group__CUDA__[A-Z0-9_]+_1g"
        )
        assert re.search(rf"\.html#{anchor}[0-9a-f]{{32}}$", link), name
    assert len(links) == len(HEADER.functions)


def test_a_method_shows_what_its_function_does():
    different = set()
    for name, path in METHODS.items():
        owner, method = path.split(".")
        said = said_by(getattr(getattr(cu, owner), method))
        assert HEADER.functions[name].prototype in said, path
        if said != said_by(function_of(name)):
            different.add(method)
    assert different == {"compute_capability", "memset_d32", "memset_d32_async"}


@pytest.mark.parametrize(
    ("name", "sentence"),
    [
        ("memcpy_dtoh_async", "Writes to `dst`. Its work is queued on `stream`."),
        ("memcpy_htoa", "Writes to `dst_array`."),
        ("memcpy_2d", "Writes to `copy.dst_host`, `copy.dst_device` and"),
        ("memset_d16", "`count` counts items of 2 bytes, by default all of `dst`."),
        ("mem_get_info", "Returns `free` and `total`."),
        ("mem_alloc_pitch", "The caller owns `ptr`"),
        ("stream_create", "releases it, by ``cuStreamDestroy``."),
        ("module_get_function", "The caller only borrows `function`"),
        ("event_query", "Returns False for ``CUDA_ERROR_NOT_READY``"),
        ("graph_add_host_node", "`graph` keeps alive what it needs of `node_params`."),
        ("mem_free", "Closes `ptr`"),
    ],
)
def test_a_function_says_what_its_roles_know(name, sentence):
    assert sentence in said_by(getattr(cu, name))


def test_the_reference_has_every_public_name_and_method():
    text = "\n".join(PAGES.values())
    listed = set(re.findall(r"`([\w.]+)`", text))
    assert set(cu.__all__) - listed == set()
    for cls in (cu.Ctx, cu.Stream, cu.Function, cu.Buffer):
        for name, member in vars(cls).items():
            if name[0] != "_" and (
                inspect.isfunction(member) or type(member) is property
            ):
                assert {name, f"{cls.__name__}.{name}"} & listed, name
    assert "def mem_alloc(nbytes: Int) -> DevicePtr\n```" in PAGES["api-mem.md"]
    assert "| `NON_BLOCKING` | 0x1 | `CU_STREAM_NON_BLOCKING` |" in PAGES["enums.md"]


def test_the_links_within_the_reference_lead_to_their_headings():
    headings = {
        page: set(re.findall(r"^#+ `(\w+)`$", text.lower(), re.M))
        for page, text in PAGES.items()
    }
    links = re.findall(r"\]\((?!https)([^)#]+)#?(\w*)\)", "".join(PAGES.values()))
    assert len(links) > len(HEADER.functions)
    for page, anchor in set(links):
        assert anchor in headings[page] if anchor else (REFERENCE / page).exists(), page
