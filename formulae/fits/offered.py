"""The members that a fit has only if its back end supplies what they need, and else why not."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from formulae.core.protocols import supplies
from formulae.keywords import advising

Value = TypeVar("Value")
Arguments = ParamSpec("Arguments")
_COEFFICIENTS = (
    *("params", "bse", "tvalues", "pvalues", "conf_int", "cov_params", "tidy"),
    *("t_test", "f_test"),
)


class Offered(Generic[Value]):
    """A method or a property that exists on the fits that follow a protocol, and on no others."""

    def __init__(self, member: Any, protocol: Any) -> None:
        self.member = member
        self.protocol = protocol
        self.__doc__ = member.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        if isinstance(self.member, cached_property):
            self.member.__set_name__(owner, name)

    def is_on(self, fit: Any) -> bool:
        """Whether a fit follows the protocol, and does not list this among what it `lacks`."""
        return self.name not in fit.lacks and supplies(fit, self.protocol)

    def __get__(self, fit: Any, owner: type | None = None) -> Value:
        if fit is not None and not self.is_on(fit):
            raise AttributeError(self.name)  # `Fit.__getattr__` gives the reason
        return self.member.__get__(fit, owner)  # type: ignore[no-any-return]


def method(
    function: Callable[Concatenate[Any, Arguments], Value], protocol: Any
) -> Offered[Callable[Arguments, Value]]:
    """A function of a fit, as a method."""
    return Offered(advising(function), protocol)


def attribute(function: Callable[[Any], Value], protocol: Any) -> Offered[Value]:
    """A function of a fit, as a property."""
    return Offered(property(function), protocol)


def cached(function: Callable[[Any], Value], protocol: Any) -> Offered[Value]:
    """A costly function of a fit, as a property that is computed once."""
    return Offered(cached_property(function), protocol)


def default(value: object) -> Any:
    """A member that a back end may replace, by a field or by a property."""
    return value


def without_coefficients(cause: str, effects: str, terms: str) -> dict[str, str]:
    """The reasons that follow from one `cause`, with advice on `effects` and on judging `terms`."""
    no_tests = f"{cause} So no test of a term has a known distribution. {terms}"
    no_errors = f"{cause} So there is no covariance to give an effect its error. {effects}"
    return {
        **dict.fromkeys(_COEFFICIENTS, f"{cause} {effects}"),
        **dict.fromkeys(("anova", "drop1", "add1", "fvalue", "f_pvalue"), no_tests),
        **dict.fromkeys(("emmeans", "emtrends"), no_errors),
        "step": f"{cause} So there is no count of parameters for AIC to charge. {terms}",
        "vif": f"{cause} So there is no variance to inflate. For the collinearity of the "
        "predictors, take fm.vif of a linear model with the same terms.",
    }
