import re

from support.manual_pages import PAGES, ROOT


def find_local_links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)", page.read_text())


def is_valid_link(page, link):
    file_name, _, anchor = link.partition("#")
    target = page.parent / file_name if file_name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_local_links_resolve():
    links = [(page, link) for page in PAGES for link in find_local_links(page)]
    assert links
    assert [(page.name, link) for page, link in links if not is_valid_link(page, link)] == []


def test_readme_links_to_every_page():
    linked_paths = {ROOT / link for link in find_local_links(ROOT / "README.md")}
    assert [page.name for page in (ROOT / "docs").glob("*.md") if page not in linked_paths] == []


def test_every_image_in_docs_is_referenced():
    linked_paths = {page.parent / link for page in PAGES for link in find_local_links(page)}
    assert [path.name for path in (ROOT / "docs").iterdir() if path not in {*PAGES, *linked_paths}] == []
