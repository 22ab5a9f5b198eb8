"""What travels with a function, and what a person who comes from Celery is told."""

import importlib

import pytest

from seams import task
from seams.client import code
from seams.client.workflows import names_a_function
from seams.errors import InvalidInput
from seams.functions import failures, source


def project(folder, include, top=""):
    files = dict.fromkeys(("__init__.py", "flows.py", "shared.py", "unused.py", "mail/a.txt", "mail/de/b.txt"), "")
    files |= {"plugins/vat.py": "from .. import shared", "mail/.env": "", "plugins/__pycache__/vat.pyc": ""}
    for path, text in files.items():
        (file := folder / top / "shop" / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    (folder / "pyproject.toml").write_text(f"\ufeff[tool.seams]\r\ninclude = {include}\r\n", encoding="utf-8")
    return folder / top


@pytest.mark.parametrize("top", ["", "src/"])
def test_included_files_travel_beside_their_modules_with_what_they_import(tmp_path, top):
    root = project(tmp_path, [f"{top}shop/mail/", f"./{top}shop/plug*"], top)
    names = ["__init__.py", "flows.py", "mail/a.txt", "mail/de/b.txt", "plugins/vat.py", "shared.py"]
    assert source.files_of(root, "shop.flows") == {f"shop/{name}": root / "shop" / name for name in names}


@pytest.mark.parametrize(
    ("include", "words"),
    [
        (["shop/male"], "matches no file"),
        ([""], "no path within"),
        (["../other"], "no path within"),
        ("'shop'", "is a list"),
        ("[", "Cannot read"),
        (["large"], "64 MiB"),
    ],
)
def test_a_wrong_include_is_refused(tmp_path, include, words):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(source.MAX_INCLUDED_BYTES + 1)
    with pytest.raises(InvalidInput, match=words):
        source.files_of(project(tmp_path, include), "shop.flows")


def test_the_error_for_what_stayed_behind_says_how_to_include_it(tmp_path):
    def said(action):
        with pytest.raises((OSError, ImportError)) as caught:
            action()
        return failures.described(caught.value, str(tmp_path))["error"]

    (tmp_path / "json").mkdir()
    assert "'mail.txt'. Only what is imported" in said((tmp_path / "mail.txt").read_text)
    assert "[tool.seams]" in said(lambda: importlib.import_module("json.absent"))
    assert "[tool.seams]" not in said(lambda: importlib.import_module("absent_everywhere"))
    assert "[tool.seams]" not in said((tmp_path.parent / "absent").read_text)


def test_a_function_can_be_named_by_its_module():
    assert names_a_function("shop.flows:bill") and not names_a_function("shop.flows")
    with pytest.raises(InvalidInput, match=r"no file shop/absent\.py"):
        code.locate("shop.absent:bill")


def test_celerys_options_and_methods_name_what_takes_their_place():
    with pytest.raises(InvalidInput, match=r"max_retries is Celery's: use retries=N\. rate_limit .*limits="):
        task(max_retries=3, rate_limit="1/s")(len)
    with pytest.raises(AttributeError, match=r"client\.call"):
        task(len).delay([])
