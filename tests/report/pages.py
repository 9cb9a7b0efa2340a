"""A written report, read back."""

import csv
from html.parser import HTMLParser
from xml.etree import ElementTree

import e2cfl

SVG = "{http://www.w3.org/2000/svg}"


class Page(HTMLParser):
    def __init__(self, *folders):
        super().__init__()
        self.path = folders[-1].path / "report.html"
        self.files = self.path.with_name("report-files")
        e2cfl.report(*[folder.path for folder in folders], output=self.path)
        self.tags, self.links, self.text = set(), [], ""
        self.feed(self.path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data

    def rows(self, name):
        with (self.files / f"{name}.csv").open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def figure(self, name):
        return ElementTree.parse(self.files / f"{name}.svg").getroot()

    def labels(self, name):
        return [text.text for text in self.figure(name).iter(f"{SVG}text")]

    def lines(self, name):
        """The points of each stretch of each curve."""
        curves = self.figure(name).findall(f".//{SVG}g[@class='curve']/{SVG}path")
        stretches = [stretch for curve in curves for stretch in curve.get("d").split("M")[1:]]
        return [[tuple(map(float, point.split())) for point in each.split("L")] for each in stretches]
