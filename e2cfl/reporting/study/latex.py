"""Tables that pdfLaTeX compiles with booktabs and no other package, whatever the names hold."""

import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from e2cfl.reporting.drawing.fonts import undrawable
from e2cfl.reporting.drawing.outlines import outline_of
from e2cfl.reporting.study.summary import Entry, Summary, summary_of
from e2cfl.reporting.text import writable
from e2cfl.results.table import Table

_LETTERS = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # The default font has a closing quote in this place, and joins the others into dashes and marks.
    '"': r"\texttt{\char34}",
    "-": "-{}",
    "`": "{}`",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
    "±": r"$\pm$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{EN DASH}": "--",
    "†": r"\textsuperscript{\dag}",
    "‡": r"\textsuperscript{\ddag}",
    "§": r"\textsuperscript{\S}",
    "≤": r"$\le$",
    "≥": r"$\ge$",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi o pi rho varsigma sigma tau"
    " upsilon phi chi psi omega"
)
_LETTERS |= {chr(0x3B1 + n): f"$\\{name}$" if name != "o" else name for n, name in enumerate(_GREEK.split())}
_LETTERS["Δ"] = r"$\Delta$"
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327", "`'^~=u.\"rvc", strict=True)
)


_POINTS = 9
# How many digits of that size fit in a column, and in a page's width.
_COLUMN_LETTERS, _PAGE_LETTERS = 56, 112
_MOST_ROWS = 45


def escaped(text: str) -> str:
    words = []
    for is_drawn, own in groupby(writable(text).split(), lambda word: not _typeset(word)):
        joined = " ".join(own)
        words.append(_drawn(joined) if is_drawn else _typeset(joined))
    written = " ".join(words)
    # A row that begins so would be read as an option of the line break before it.
    return "{}" * written.startswith(("[", "*")) + written


def _typeset(text: str) -> str:
    """Return nothing if pdfLaTeX lacks one of the letters."""
    parts: list[str] = []
    for letter in unicodedata.normalize("NFKD", text):
        if letter in _ACCENTS and parts and parts[-1].isalpha():
            parts[-1] = f"\\{_ACCENTS[letter]}{{{parts[-1]}}}"
        elif letter in _LETTERS or " " <= letter <= "~":
            parts.append(_LETTERS.get(letter, letter))
        else:
            return ""
    return "".join(parts) if "--" in text else "".join(parts).replace("-{}", "-")


def _drawn(text: str) -> str:
    """pdfTeX and LuaTeX take drawing commands in one form, and XeTeX in another."""
    if lacking := undrawable(text):
        return escaped("".join(f"[U+{ord(each):04X}]" if each in lacking else each for each in text))
    outline = outline_of(text, _POINTS)
    special = rf"\special{{pdf:\ifdefined\XeTeXversion content \fi {outline.commands}}}"
    return rf"\protect\makebox[{outline.width:.2f}bp][l]{{{special}}}"


def latex_table(table: Table) -> str:
    """Return a bare `tabular`, for a float of the user's own."""
    summary = summary_of(table)
    comment = r"% Needs \usepackage{booktabs}. Each figure is a mean and a sample standard deviation."
    return "\n".join([comment, r"{\small\setlength{\tabcolsep}{4pt}%", *_tabular(summary), "}\n"])


def latex_float(summary: Summary, label: str) -> str:
    """Return whole floats with a caption, as wide as a column if it fits there, and otherwise as the page."""
    lines = [r"% Needs \usepackage{booktabs}."]
    blocks = _blocks(summary)
    kind = "table" if all(sum(_widths(each)) <= _COLUMN_LETTERS for each in blocks) else "table*"
    for number, block in enumerate(blocks):
        caption = escaped(f"{summary.caption}{' (continued)' * bool(number)}")
        lines += [rf"\begin{{{kind}}}[t]", r"\centering"]
        lines += [rf"\caption[]{{{caption}}}", rf"\label{{tab:{label}{f'-{number + 1}' if number else ''}}}"]
        lines += [r"\vspace{4pt}\small\setlength{\tabcolsep}{4pt}", *_tabular(block), rf"\end{{{kind}}}"]
    return "\n".join(lines) + "\n"


def latex_figure(files: Sequence[str], caption: str) -> str:
    lines = [r"% Needs \usepackage{graphicx}, and \graphicspath if the figures are in another folder."]
    for first in range(0, len(files), 6):
        kind = "figure*" if files[1:] else "figure"
        lines += [rf"\begin{{{kind}}}[t]", r"\centering"]
        width = "0.48" if files[1:] else ""
        lines += [
            rf"\includegraphics[width={width}\linewidth]{{{each}}}" for each in files[first : first + 6]
        ]
        lines += [rf"\caption[]{{{escaped(caption)}}}", rf"\end{{{kind}}}"]
    return "\n".join(lines) + "\n"


def latex_preview(files: Sequence[str]) -> str:
    lines = ["% To see the tables and figures on a two-column page: pdflatex preview"]
    lines += [r"\documentclass[twocolumn]{article}", r"\usepackage[margin=0.75in]{geometry}"]
    lines += [r"\usepackage{booktabs,graphicx}", r"\begin{document}", r"\null"]
    return "\n".join([*lines, *(rf"\input{{{each}}}" for each in files), "\\end{document}\n"])


def _blocks(summary: Summary) -> list[Summary]:
    """Split a table that is wider or longer than a page. Each part repeats the rows' names."""
    widths, names, step = _widths(summary), list(range(summary.labels)), summary.columns_kept_together
    parts = [list(names)]
    for first in range(summary.labels, len(widths), step):
        columns = list(range(first, first + step))
        if parts[-1] != names and sum(widths[each] for each in parts[-1] + columns) > _PAGE_LETTERS:
            parts.append(list(names))
        parts[-1] += columns
    return [
        replace(
            summary,
            titles=[summary.titles[each] for each in part],
            rows=[[row[each] for each in part] for row in summary.rows[first : first + _MOST_ROWS]],
        )
        for part in parts
        for first in range(0, len(summary.rows), _MOST_ROWS)
    ]


def _widths(summary: Summary) -> list[int]:
    headings = [max(map(len, _heading_lines(summary, n))) for n in range(len(summary.titles))]
    return [2 + max(own, *(len(str(row[n])) for row in summary.rows)) for n, own in enumerate(headings)]


def _heading_lines(summary: Summary, column: int) -> list[str]:
    room = max([8, *(len(str(row[column])) for row in summary.rows)])
    return textwrap.wrap(summary.titles[column], room, break_long_words=False) or [""]


def _tabular(summary: Summary) -> list[str]:
    width, headings = len(summary.titles), []
    for column in range(width):
        lines = ["$p$" if each == "p" else escaped(each) for each in _heading_lines(summary, column)]
        stacked = r"\begin{tabular}[b]{@{}l@{}}" + r"\\".join(lines) + r"\end{tabular}"
        headings.append(stacked if lines[1:] else lines[0])
    letters = sum(_widths(summary)) if summary.rows else _COLUMN_LETTERS
    # Where all figures have the same decimals, their marks then put none out of line.
    alignment = "l" if summary.caption else "r"
    notes = [line for each in summary.footnotes for line in textwrap.wrap(each, max(letters, 40))]
    return [
        rf"\begin{{tabular}}{{{'l' * summary.labels}{alignment * (width - summary.labels)}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        r"\midrule",
        *(" & ".join(map(_cell, row)) + r" \\" for row in summary.rows),
        r"\bottomrule",
        *(rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {escaped(each)}}} \\" for each in notes),
        r"\end{tabular}",
    ]


def _cell(entry: Entry) -> str:
    marks = "".join(r"\textsuperscript{*}" if each == "*" else escaped(each) for each in entry.marks)
    if not entry.numbers:
        return f"{escaped(entry.text)}{marks}" or "--"
    numbers = [_number(each) for each in entry.numbers]
    if entry.is_best:
        numbers[0] = rf"\mathbf{{{numbers[0]}}}"
    return ("$" + r" \pm ".join(numbers) + f"${marks} {escaped(entry.text)}").strip()


def _number(text: str) -> str:
    if text.isalpha():
        return f"\\mathrm{{{text}}}"
    digits, _, exponent = text.partition("e")
    return f"{digits} \\times 10^{{{int(exponent)}}}" if exponent else digits
