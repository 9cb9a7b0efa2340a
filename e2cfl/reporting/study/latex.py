"""A booktabs table that pdfLaTeX compiles with no other package, whatever the names hold."""

import unicodedata

from e2cfl.reporting.study.summary import Entry, summary_of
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


def escaped(text: str) -> str:
    parts: list[str] = []
    for letter in unicodedata.normalize("NFKD", " ".join(writable(text).split())):
        if letter in _ACCENTS and parts and parts[-1].isalpha():
            parts[-1] = f"\\{_ACCENTS[letter]}{{{parts[-1]}}}"
        elif letter in _LETTERS or " " <= letter <= "~":
            parts.append(_LETTERS.get(letter, letter))
        else:
            parts.append(f"\\texttt{{U+{ord(letter):04X}}}")
    written = "".join(parts)
    # A row that begins so would be read as an option of the line break before it.
    return "{}" * written.startswith(("[", "*")) + (written if "--" in text else written.replace("-{}", "-"))


def latex_table(table: Table) -> str:
    summary = summary_of(table)
    width = len(summary.titles)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}. Each figure is a mean and a sample standard deviation.",
            f"\\begin{{tabular}}{{{'l' * len(table.keys)}{'r' * (width - len(table.keys))}}}",
            r"\toprule",
            " & ".join(map(escaped, summary.titles)) + r" \\",
            r"\midrule",
            *(" & ".join(map(_cell, row)) + r" \\" for row in summary.rows),
            r"\bottomrule",
            *(
                rf"\multicolumn{{{width}}}{{l}}{{\footnotesize {escaped(each)}}} \\"
                for each in summary.footnotes
            ),
            "\\end{tabular}\n",
        ]
    )


def _cell(entry: Entry) -> str:
    figures = "$" + r" \pm ".join(map(_number, entry.numbers)) + "$" if entry.numbers else ""
    return f"{figures}{escaped(entry.marks)} {escaped(entry.text)}".strip() or "--"


def _number(text: str) -> str:
    if text.isalpha():
        return f"\\mathrm{{{text}}}"
    digits, _, exponent = text.partition("e")
    return f"{digits} \\times 10^{{{int(exponent)}}}" if exponent else digits
