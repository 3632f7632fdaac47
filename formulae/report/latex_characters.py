"""Any text in the commands of LaTeX's kernel, which every engine has without a package."""

import re
import unicodedata
from functools import lru_cache


def _pairs(text: str, template: str) -> dict[str, str]:
    """Words that are each a character followed by the name of its command."""
    return {word[0]: template % word[1:] for word in text.split()}


_MATH = (
    "αalpha βbeta γgamma δdelta εepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi "
    "ρrho ςvarsigma σsigma τtau υupsilon φphi χchi ψpsi ωomega ϑvartheta ϖvarpi ϱvarrho ΓGamma "
    "ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ∆Delta ≤leq ≥geq ⩽leq ⩾geq "
    "≠neq ≈approx ≃simeq ≅cong ≡equiv ∼sim ~sim ∝propto ≪ll ≫gg ±pm ∓mp ×times ÷div ⋅cdot ∙cdot "
    "∗ast ∘circ ∞infty √surd ∑sum ∏prod ∫int ∂partial ∇nabla ∈in ∉notin ∩cap ∪cup ⊂subset "
    "⊃supset ⊆subseteq ⊇supseteq ∅emptyset ∀forall ∃exists ¬neg ∧wedge ∨vee ⊕oplus ⊗otimes "
    "⊥perp ∥parallel ∣mid ←leftarrow →rightarrow ↑uparrow ↓downarrow ↔leftrightarrow "
    "⇐Leftarrow ⇒Rightarrow ⇔Leftrightarrow ℓell ℏhbar ★star △triangle ⋯cdots"
)
_TEXT = (
    "ßss æae ÆAE œoe ŒOE øo ØO łl ŁL ıi °textdegree ·textperiodcentered –textendash —textemdash "
    "‘textquoteleft ’textquoteright “textquotedblleft ”textquotedblright …ldots €texteuro "
    "£textsterling ¥textyen ¢textcent §S ‰textperthousand ©textcopyright ®textregistered "
    "™texttrademark †dag ‡ddag •textbullet ¿textquestiondown ¡textexclamdown \\textbackslash "
    "^textasciicircum <textless >textgreater |textbar `textasciigrave 'textquotesingle"
)
# LaTeX's default font encoding lacks these, and the ogonek.
_T1 = (
    "ðdh ÐDH þth ÞTH đdj ĐDJ ŋng ŊNG «guillemotleft »guillemotright ‹guilsinglleft "
    "›guilsinglright ‚quotesinglbase „quotedblbase"
)
_SYMBOLS = {
    **{character: "\\" + character for character in "#$%&_{}"},
    # Bare, these would be read as options of the \\ or the rule that ends the line before.
    **{character: "{" + character + "}" for character in "[]*"},
    **_pairs(_MATH, "$\\%s$"),
    **_pairs(f"{_TEXT} {_T1}", "\\%s{}"),
    **_pairs("ΑA ΒB ΕE ΖZ ΗH ΙI ΚK ΜM ΝN ΟO ΡP ΤT ΧX ⁄/ ∕/ ‐-", "%s"),
    **_pairs("οo −- ′'", "$%s$"),
    '"': r"\texttt{\char34}",
    "\N{OGONEK}": r"\k{ }",
}
# Each accent's command in text, and in mathematics, where accents can be stacked.
_ABOVE = {
    "\N{COMBINING GRAVE ACCENT}": ("`", "grave"),
    "\N{COMBINING ACUTE ACCENT}": ("'", "acute"),
    "\N{COMBINING CIRCUMFLEX ACCENT}": ("^", "hat"),
    "\N{COMBINING TILDE}": ("~", "tilde"),
    "\N{COMBINING MACRON}": ("=", "bar"),
    "\N{COMBINING OVERLINE}": ("=", "bar"),
    "\N{COMBINING BREVE}": ("u", "breve"),
    "\N{COMBINING DOT ABOVE}": (".", "dot"),
    "\N{COMBINING DIAERESIS}": ('"', "ddot"),
    "\N{COMBINING RING ABOVE}": ("r", "mathring"),
    "\N{COMBINING DOUBLE ACUTE ACCENT}": ("H", "ddot"),
    "\N{COMBINING CARON}": ("v", "check"),
}
_BELOW = {
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING COMMA BELOW}": "textcommabelow",
    "\N{COMBINING CEDILLA}": "c",
    "\N{COMBINING OGONEK}": "k",
    "\N{COMBINING MACRON BELOW}": "b",
}
_COMPATIBLE = {
    "<super>": r"\textsuperscript{%s}",
    "<sub>": r"\textsubscript{%s}",
    "<fraction>": r"\,\textsuperscript{%s}",
    **dict.fromkeys(["<compat>", "<font>", "<noBreak>", "<small>", "<square>", "<wide>"], "%s"),
}
_LETTER = re.compile(r".[\u0300-\u036f]*", re.DOTALL)
_NEEDS_T1 = re.compile(rf"\\(k|{'|'.join(_pairs(_T1, '%s').values())})\{{")


def escape(text: str, font: str = "%s") -> str:
    """Text as LaTeX, with what is not ASCII in a `font`. What has no command stays as it is."""
    letters = _LETTER.findall(unicodedata.normalize("NFC", text))
    return "".join(_letter(x) if x.isascii() else font % _letter(x) for x in letters)


def definitions(latex: str) -> list[str]:
    """Lines that let pdflatex set some escaped text. They yield to the document's own."""
    lines = []
    for name in dict.fromkeys(_NEEDS_T1.findall(latex)):
        count, argument = ("[1]", "{#1}") if name == "k" else ("", "")
        switch = rf"{{\fontencoding{{T1}}\selectfont\{name}{argument}}}"
        lines.append(rf"\ProvideTextCommandDefault{{\{name}}}{count}{{{switch}}}%")
    if others := sorted({character for character in latex if not character.isascii()}):
        lines += [
            "% pdflatex shows these as code points, unless a package for their script is loaded.",
            "% xelatex and lualatex need a font that has them.",
            *(
                rf"\expandafter\providecommand\csname u8:\detokenize{{{x}}}\endcsname"
                rf"{{{_code_points(x)}}}%"
                for x in others
            ),
        ]
    return lines


@lru_cache(maxsize=4096)
def _letter(letter: str) -> str:
    """A character with its combining marks."""
    if letter in _SYMBOLS or letter.isascii():
        return _SYMBOLS.get(letter, letter)
    base, *marks = list(unicodedata.normalize("NFD", letter))
    if marks and base.isalpha() and set(marks) <= {*_ABOVE, *_BELOW} and _letter(base).isascii():
        return _accented(_letter(base), marks)
    if len(letter) > 1:
        return "".join(map(_letter, letter))
    if unicodedata.category(letter) == "Cs":  # half a surrogate pair, which no file can hold
        return _code_points(letter)
    tag, *codes = unicodedata.decomposition(letter).split() or [""]
    if tag in _COMPATIBLE:
        plain = escape("".join(chr(int(code, 16)) for code in codes))
        if plain.isascii():
            return _COMPATIBLE[tag] % plain
    return letter


def _accented(base: str, marks: list[str]) -> str:
    above = [_ABOVE[mark] for mark in marks if mark in _ABOVE]
    is_math = re.fullmatch(r"\$[^$]+\$", base)
    if is_math or len(above) > 1:
        base = base.strip("$") if is_math else rf"\textrm{{{base}}}"
        for _, command in above:
            base = rf"\{command}{{{base}}}"
        base = f"${base}$"
    elif above:
        dotless = {"i": r"\i", "j": r"\j"}.get(base, base.removesuffix("{}"))
        base = rf"\{above[0][0]}{{{dotless}}}"
    for command in (_BELOW[mark] for mark in marks if mark in _BELOW):
        base = rf"\{command}{{{base}}}"
    return base


def _code_points(character: str) -> str:
    """What stands for a character that cannot be set: for a Latin letter, only its marks."""
    parts = unicodedata.normalize("NFD", character)
    spelt = parts if parts[0].isascii() and parts[0].isalpha() else character
    return "".join(x if x.isascii() else f"{{[U+{ord(x):04X}]}}" for x in spelt)
