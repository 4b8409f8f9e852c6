"""The pages on overrides and upgrading tell the truth."""

import re
import shutil
from pathlib import Path

from genlib.bind.functions import FUNCTION_KEYS
from genlib.bind.roles import ROLES
from genlib.header.fetch import download

DOCS = Path(__file__).parents[2] / "docs"


def test_the_reference_has_every_role_and_key():
    page = (DOCS / "overrides.md").read_text()
    assert not [key for key in FUNCTION_KEYS if f"`{key}" not in page]
    for name, role in ROLES.items():
        (row,) = re.findall(rf"^\| [^|]*`{name}`[^|]* \| .* \| .* \|$", page, re.M)
        assert not [key for key in role.keys if f"`{key}`" not in row], name


def test_the_examples_of_overrides_generate(shop):
    page = (DOCS / "overrides.md").read_text()
    for suffix, text in re.findall(r"```(py|toml)\n(.*?)```", page, re.DOTALL):
        shop.write(f"mine/example.{suffix}", text)
    shutil.copy(download("13.5"), shop.header)
    assert shop.generate("--strict") == 0
    assert shop.evaluate("print(mycu.Ctx.mem_get_info.__doc__)").startswith("The share")
