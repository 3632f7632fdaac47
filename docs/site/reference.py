"""A Sphinx extension that writes the API reference into docs/reference, from the docstrings.

What a fit has depends on its back end and its response. So each back end is fitted to a small data
set, and its page lists the members that tab completion shows on that fit.
"""

import inspect
import tomllib
import warnings
from functools import cached_property
from pathlib import Path
from textwrap import indent

from sphinx.ext.napoleon import NumpyDocstring
from sphinx.util import logging

import formulae as fm
from formulae.fits.offered import Offered
from formulae.registry import BACKENDS
from formulae.report import Report

HERE = Path(__file__).parent
FOLDER = HERE.parent / "reference"
SETTINGS = tomllib.loads((HERE / "reference.toml").read_text("utf-8"))
CARS = fm.datasets.load("mtcars")
GENERATED = "set_fit_request, set_score_request"  # by scikit-learn, with links into its own manual
logger = logging.getLogger(__name__)


def heading(text, rule="-"):
    return f"{text}\n{rule * len(text)}\n"


def public_names(value):
    return [name for name in dir(value) if not name.startswith("_")]


def subclasses(kind):
    yield kind
    for subclass in kind.__subclasses__():
        yield from subclasses(subclass)


def example_fits(backend):
    """A back end's fits, by the condition under which it gives each. The usual one is first."""
    examples = SETTINGS["examples"]
    for example in examples.get(backend, examples["default"]):
        with warnings.catch_warnings(action="ignore", category=fm.ModelWarning):
            fit = fm.fit(example["formula"], CARS, backend, **example.get("options", {}))
        yield example.get("when", ""), fit


def definition(kind, name):
    """The function or property behind a member, or None for a plain attribute."""
    member = inspect.getattr_static(kind, name, None)
    member = member.member if isinstance(member, Offered) else member
    member = inspect.unwrap(member, stop=inspect.isfunction)
    is_code = inspect.isfunction(member) or isinstance(member, property | cached_property)
    return member if is_code else None


def call_signature(method):
    """A method's parameters as a caller sees them: without `self` and without annotations."""
    _, *parameters = inspect.signature(method).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def describe_member(kind, name, owner, module, config):
    """The entry `owner.name`, which links and the search know as `module.owner.name`."""
    member = definition(kind, name)
    versions = [definition(base, name) for base in kind.__mro__] if member else []
    docstrings = [each.__doc__ for each in versions if each and each.__doc__]
    text = docstrings[0] if docstrings else SETTINGS["attributes"].get(name)
    if not text:
        logger.warning(f"{kind.__name__}.{name} needs a docstring, or a line in reference.toml.")
    if inspect.isfunction(member):
        title = f".. py:method:: {owner}.{name}{call_signature(member)}"
    else:
        title = f".. py:attribute:: {owner}.{name}"
    body = str(NumpyDocstring(inspect.cleandoc(text or ""), config))
    return f"{title}\n   :module: {module}\n\n{indent(body, '   ')}\n"


def is_shared(fit, name):
    """Whether the page of `Fit` describes this member as the fit has it."""
    is_inherited = definition(type(fit), name) is definition(fm.Fit, name)
    return name in shared_names() and is_inherited


def shared_names():
    offered = [name for name, member in vars(fm.Fit).items() if isinstance(member, Offered)]
    return sorted({*fm.Fit.public, *offered, "classes", "save"})


def describe_fit(fit, names, module, config):
    """Links to the members that many fits share, and then the fit's own in full."""
    links = [f":py:obj:`{x} <formulae.Fit.{x}>`" for x in names if is_shared(fit, x)]
    if links:
        yield f"It has these members of :doc:`class-Fit`: {', '.join(links)}.\n"
    for name in names:
        if not is_shared(fit, name):
            yield describe_member(type(fit), name, "fit", module, config)


def backend_sections(backend, config):
    seen = set()
    for condition, fit in example_fits(backend):
        if not seen:
            yield heading("Fitting")
            yield describe_member(type(fit.model), "fit", "model", backend, config)
        yield heading(f"The fit {condition}".strip())
        names = [name for name in public_names(fit) if name not in seen]
        yield from describe_fit(fit, names, backend, config)
        seen.update(names)


def page(name, config):
    """The paragraphs of the page for one public name."""
    value = getattr(fm, name)
    yield heading(name, "=")
    if name == "Fit":
        yield "The members that many fits share. The page of each back end says which it has.\n"
        yield from (describe_member(fm.Fit, x, "Fit", "formulae", config) for x in shared_names())
        yield heading("For authors of back ends")
        yield ".. autoclass:: formulae.Fit()\n   :no-index:\n"
        hooks = [x for x in vars(fm.Fit) if x[0] != "_" and definition(fm.Fit, x)]
        for hook in sorted(set(hooks) - set(shared_names())):
            yield describe_member(fm.Fit, hook, "Fit", "formulae", config)
    elif inspect.ismodule(value):
        members = SETTINGS["members"].get(name, "")
        yield f".. automodule:: {value.__name__}\n   :members: {members}\n"
    elif inspect.isclass(value):
        yield f".. autoclass:: formulae.{name}\n   :members:\n   :exclude-members: {GENERATED}\n"
    else:
        yield f".. autofunction:: formulae.{name}\n"
    if name in BACKENDS:
        yield from backend_sections(name, config)
    if name == "pool":
        fit = fm.pool([fm.ols("mpg ~ wt", CARS.assign(wt=CARS["wt"] + x)).fit() for x in (0, 0.1)])
        yield heading("The fit")
        yield from describe_fit(fit, public_names(fit), name, config)


def results_page():
    """The classes of the tables that analyses return, which users hold but never construct."""
    yield heading("Tables and other results", "=")
    yield "Summaries, tests and analyses return a `Report`, or one of its subclasses.\n"
    matrix = inspect.signature(fm.design_matrix).return_annotation
    for kind in [*dict.fromkeys(subclasses(Report)), matrix]:
        if not kind.__name__.startswith("_"):
            yield f".. autoclass:: {kind.__module__}.{kind.__name__}()\n   :members:\n"
            if kind not in (Report, matrix):
                base = next(x for x in kind.__mro__[1:] if not x.__name__.startswith("_"))
                path = f"{base.__module__}.{base.__name__}"
                yield f"   It also has the members of :py:class:`~{path}`.\n"


def index_page():
    yield heading("API reference", "=")
    yield (
        "Every name here is an attribute of the package, as in `fm.ols` after "
        "`import formulae as fm`. The page of a back end also lists the members of its fits, and "
        ":doc:`results` those of the tables that analyses return.\n"
    )
    groups = {"Back ends": sorted(BACKENDS), **SETTINGS["groups"]}
    listed = [name for names in groups.values() for name in names]
    groups["Other names"] = [name for name in fm.__all__ if name not in listed]
    for title, names in groups.items():
        if not names:
            continue
        yield heading(title)
        yield ".. list-table::\n"
        for name in names:
            summary = inspect.getdoc(getattr(fm, name)).partition("\n")[0]
            yield f"   * - :doc:`{file_stem(name)}`\n     - {summary}"
        yield "\n.. toctree::\n   :hidden:\n"
        yield "".join(f"   {file_stem(name)}\n" for name in names)
    yield ".. toctree::\n   :hidden:\n\n   results\n"


def file_stem(name):
    """Some file systems would take the pages of `Fit` and `fit` for one."""
    return name if name.islower() else f"class-{name}"


def write_reference(app):
    pages = {file_stem(name): page(name, app.config) for name in fm.__all__}
    pages |= {"index": index_page(), "results": results_page()}
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.rst"):
        stale.unlink()
    for stem, paragraphs in pages.items():
        (FOLDER / f"{stem}.rst").write_text("\n".join(paragraphs), "utf-8")


def setup(app):
    app.connect("builder-inited", write_reference)
    return {"parallel_read_safe": True}
