import csv
import shutil
from pathlib import Path

import pytest
from lxml import html

from builders import guesses, make_voc, put, save_coco
from smallobj import Options, compare, evaluate, oversample, split_sizes

HOSTILE = '=1+1 <img src=x onerror="document.title=1"> {{ 7*7 }} 缺口'
SCORES = ["Scores", "Against size", "Errors", "Precision and recall"]


def headings(report):
    return [heading.text for heading in html.parse(report).iter("h2") if heading.text != "Notes"]


def table(report, name):
    with (report.parent / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def opened():
    """Opens a report, moved away from its folder, in a browser that is offline."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_(report):
            page, trouble = browser.new_page(offline=True), []
            page.on("console", lambda message: trouble.append(message.text))
            page.on("request", lambda request: trouble.append(request.url))
            address = Path(shutil.copy(report, "moved.html")).resolve().as_uri()
            page.goto(address)
            assert trouble == [address]
            return page

        yield open_
        browser.close()


@pytest.mark.usefixtures("any_patches_will_do")
def test_a_comparison_shows_every_part_in_a_browser(voc, opened):
    brief = {"recipe": "scratch", "steps": 2, "min_crops": 1, "generator_steps": 1}
    result = compare(voc, strategies="1,5", seeds=1, **brief)
    page = opened(result.report)
    assert page.locator("h2").all_inner_texts() == [
        *("Verdict", *SCORES, "Small objects gained and lost"),
        *("Sizes", "Pastes", "Generator samples", "Notes"),
    ]
    assert page.locator(".statement").last.inner_text() == f"strategy 5: {result.arms['5'].verdict}"
    assert page.locator(".gallery image").count() > 24
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    hidden = page.locator("details svg").first
    assert not hidden.is_visible()
    page.get_by_text("By class", exact=True).click()
    assert hidden.is_visible()
    for width in (1200, 380):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    for link in page.locator("a[href$='.csv']").all():
        assert (result.report.parent / link.get_attribute("href")).is_file()


def test_users_text_stays_text(opened):
    escaped = HOSTILE.replace("<", "&lt;")
    scene = [(escaped, (0, 0, 9, 9)), (escaped, (20, 0, 29, 9))]
    root = make_voc(Path("d"), {"-a": scene, "b": scene}, {"train": ["b"], "val": ["-a"]})
    files = {
        arm: save_coco(Path(f"{n}.json"), [("-a", HOSTILE, scene[n][1], 1)])
        for n, arm in enumerate(("none", HOSTILE))
    }
    report = compare(root, predictions=files).report
    page = opened(report)
    assert page.title().startswith("Does it help?") and page.locator("img").count() == 0
    assert page.get_by_role("cell", name=HOSTILE).count() > 2
    row = table(report, "gained_and_lost")[0]
    assert (row["arm"], row["class"], row["image"]) == (f"'{HOSTILE}", f"'{HOSTILE}", "'-a")


def test_gained_and_lost_are_the_objects_that_changed():
    boxes = [(x, 0, x + 9, 9) for x in (0, 20, 40, 60)]
    root = make_voc(Path("d"), {"a": [("bird", box) for box in boxes]}, {"test": "a"})

    def runs(name, *finds):
        rows = ([("a", "bird", boxes[n], 1) for n in found] for found in finds)
        return [save_coco(Path(f"{name}{n}.json"), own) for n, own in enumerate(rows)]

    files = {"none": runs("a", [0, 1], [1], [0, 1, 3]), "new": runs("b", [0, 2], [2], [0, 1, 2])}
    report = compare(root, predictions=files).report
    changes = [(row["change"], float(row["x0"])) for row in table(report, "gained_and_lost")]
    assert changes == [("gained", 40), ("lost", 20)]
    captions = ["".join(c.itertext()) for c in html.parse(report).iter("figcaption")]
    assert "birdfound 0/3 → 3/3a" in captions and "birdfound 3/3 → 1/3a" in captions


def test_each_command_writes_the_parts_that_it_has(voc):
    sizes = split_sizes(voc)
    assert headings(sizes.report) == ["Sizes"]
    small = sizes.splits["train"]["small"].objects
    assert table(sizes.report, "sizes")[0]["small"] == str(small)
    results = save_coco(Path("r.json"), guesses(voc))
    plain = evaluate(voc, Options(out="here"), predictions=results)
    assert plain.report == Path("here/report.html").resolve()
    assert headings(plain.report) == [*SCORES, "Small objects not found", "Sizes"]
    assert float(table(plain.report, "map")[0]["small AP"]) == round(plain.map["small"], 6)
    assert table(plain.report, "map")[0]["big AP"] == ""
    curve = [r for r in table(plain.report, "precision_recall") if r["size"] == "all"]
    area = sum(float(row["precision"]) for row in curve) / len(curve)
    assert area == pytest.approx(plain.map["all"], abs=0.01)

    copy = oversample()
    report = evaluate(predictions=results).report
    assert headings(report)[-2:] == ["Sizes", "Pastes"]
    counts = {row["split"]: int(row["small"]) for row in table(report, "sizes")}
    assert counts["train, before"] == small
    assert counts["train, after"] == sum(row.after for row in copy.classes.values())


def test_a_photo_that_is_damaged_only_loses_its_picture():
    root = make_voc(Path("d"), {"a": [("bird", (0, 0, 9, 9))]}, {"test": "a"})
    photo = root / "JPEGImages/a.png"
    put(photo, photo.read_bytes()[:200] + photo.read_bytes()[-12:])
    report = evaluate(root, predictions=put(Path("r.json"), "[]")).report
    assert len(table(report, "not_found")) == 1 and "without photos" in report.read_text("utf-8")
