"""The table of marginal means, and those of the comparisons that are made from it."""

from collections.abc import Iterable, Mapping
from string import ascii_letters
from typing import Any, get_args

import numpy as np
import pandas as pd
import scipy

from formulae.analysis.means.contrasts import (
    Cells,
    Contrasts,
    cell_labels,
    interaction_weights,
    pairs_among,
    trend_notes,
    weights_of,
)
from formulae.analysis.means.scales import MeanScale
from formulae.arguments import check_choice
from formulae.core.estimates import Inference
from formulae.errors import DataError
from formulae.messages import listing
from formulae.numerics.arrays import Array, IntArray
from formulae.numerics.inference.multiplicity import Adjustment, adjusted, letter_groups
from formulae.numerics.inference.multivariate_t import MAX_STATISTICS, max_t
from formulae.report.plots.coefficients import PlottedEstimates

MAX_PAIRS = 5_000_000

_ADJUSTED = {
    "tukey": "P-values and intervals are adjusted by Tukey's method",
    "dunnett": "P-values and intervals are adjusted by Dunnett's method",
    "mvt": "P-values and intervals are adjusted by the multivariate t distribution",
    "holm": "P-values are adjusted by Holm's method, and intervals by Bonferroni's,",
    "bonferroni": "P-values and intervals are adjusted by Bonferroni's method",
    "fdr": "P-values are adjusted to false discovery rates, and intervals by Bonferroni's method,",
    "none": "P-values and intervals are not adjusted",
}


class _Table(PlottedEstimates):
    @property
    def labels(self) -> list[str]:
        """A text for each row: its levels after their factors' names, and any letters."""
        frame = self.frame
        names = ["" if name == "contrast" else f"{name}: " for name in frame.index.names]
        rows = frame.index.to_frame().to_numpy(object)
        texts = [", ".join(map("{}{}".format, names, row)) for row in rows]
        return (
            list(map("{}  ({})".format, texts, frame["letters"])) if "letters" in frame else texts
        )


class MarginalMeans(_Table):
    """The table of marginal means, or of the slopes in a column, which can also compare them."""

    def __init__(
        self, cells: Cells, alpha: float, scale: MeanScale, notes: list[str], slope: str = ""
    ) -> None:
        means = cells.means
        self._cells = cells
        self._df = means.df
        self._scale = scale
        self._notes = notes
        columns = scale.columns(means, means.margin(alpha)) | _df_column(means)
        columns |= {"statistic": means.statistic, "p_value": means.p_value} if slope else {}
        index = cells.index if cells.index.nlevels > 1 else cells.index.get_level_values(0)
        title = f"Estimated slopes of {slope}:" if slope else "Estimated marginal means:"
        notes = [*notes, *scale.mean_notes, _confidence(alpha, means.df)]
        label = f"Slope of {slope}" if slope else "Marginal mean"
        frame = pd.DataFrame(columns, index)
        super().__init__(frame, title, notes, label, alpha=alpha, reference=bool(slope))

    def pairs(
        self, adjust: Adjustment | None = None, *, control: Any = None, reverse: bool = False
    ) -> PlottedEstimates:
        """Compare each mean with each later one, or with a control, within each level of `by`.

        On the response scale, a log gives ratios and a logit odds ratios.

        Parameters
        ----------
        adjust : {"tukey", "dunnett", "mvt", "holm", "bonferroni", "fdr", "none"}, optional
            How the p-values and intervals allow for the number of pairs in each level of `by`. By
            default Tukey's method, or with a control Dunnett's. That and "mvt" are one method.
        control : level, optional
            What to take from each other mean. Of several factors, a tuple of their levels.
        reverse : bool
            Whether to turn each comparison round.

        Returns
        -------
        PlottedEstimates
            Its `frame` has `estimate`, `se`, `lower`, `upper`, `statistic` and `p_value`.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("breaks ~ wool * tension", fm.datasets.load("warpbreaks")).fit()
        >>> fm.emmeans(fit, "wool", by="tension").pairs("holm").frame["estimate"].round(2).tolist()
        [16.33, -4.78, 5.78]
        >>> fm.emmeans(fit, "tension").pairs(control="L").frame["p_value"].round(4).to_dict()
        {'M - L': 0.0162, 'H - L': 0.0004}
        """
        adjust = adjust or ("tukey" if control is None else "dunnett")
        _check_adjustment(adjust, is_pairwise=control is None)
        cells = self._cells
        families = cells.families()
        sizes = [len(x) * (len(x) - 1) // 2 if control is None else len(x) - 1 for x in families]
        if not 0 < sum(sizes) <= MAX_PAIRS:
            raise DataError(
                f"These means make {sum(sizes):,} pairs; it must be between 1 and "
                f"{MAX_PAIRS:,}. Choose the values to compare with at=, or group them with by=."
            )
        pairs = [(x, *pairs_among(cells.compared[x], control, reverse)) for x in families]
        estimate, se = map(
            np.concatenate, zip(*(cells.differences(*x) for x in pairs), strict=True)
        )
        first, second = map(np.concatenate, zip(*((x[i], x[j]) for x, i, j in pairs), strict=True))
        ratios = self._scale.ratios
        sign = "/" if ratios else "-"
        labels = cell_labels(cells.compared, sign)
        index = cells.labelled(first, {"contrast": (labels + f" {sign} ")[first] + labels[second]})
        jacobians = (cells.jacobian[x[i]] - cells.jacobian[x[j]] for x, i, j in pairs)
        title = "Pairwise comparisons:" if control is None else "Comparisons with a control:"
        df = self._df
        if np.ndim(df):
            df = np.concatenate([cells.df_of_differences(*pair) for pair in pairs])
        found = Inference(estimate, se, df)
        return self._table(title, index, found, np.array(sizes), jacobians, adjust, ratios)

    def contrast(
        self,
        contrasts: Contrasts | None = None,
        adjust: Adjustment = "none",
        *,
        interaction: str | Mapping[str, Contrasts] | None = None,
    ) -> PlottedEstimates:
        """Estimate and test weighted sums of the means, within each level of `by`.

        On the response scale, a log gives ratios if each contrast's weights add up to zero.

        Parameters
        ----------
        contrasts : dict or {"poly", "opoly", "consec", "eff", "pairwise"}
            For each label, a weight for each mean in the table's order, or a dict of weights by
            level. "poly" gives trends over equally spaced levels, and "opoly" over their own
            numbers. "consec" takes each level from the next, and "eff" their mean from each.
        adjust : {"none", "mvt", "holm", "bonferroni", "fdr"}
            How the p-values and intervals allow for the number of contrasts.
        interaction : str or dict, optional
            In place of `contrasts`, the products of each factor's own: one method for all the
            factors, or for each factor a method or a dict.

        Returns
        -------
        PlottedEstimates
            As from `pairs`.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("mpg ~ C(cyl) * C(am)", fm.datasets.load("mtcars")).fit()
        >>> means = fm.emmeans(fit, "cyl")
        >>> means.contrast({"4 - rest": [1, -0.5, -0.5]}).frame["estimate"].round(2).to_dict()
        {'4 - rest': 7.95}
        >>> means.contrast("poly").frame["estimate"].round(2).to_dict()
        {'linear': -10.26, 'quadratic': 1.02}
        """
        _check_adjustment(adjust, is_pairwise=contrasts == "pairwise")
        if (contrasts is None) == (interaction is None):
            raise TypeError('Give either contrasts, such as "poly" or a dict, or interaction=.')
        cells = self._cells
        ratios = self._scale.ratios
        sign = "/" if ratios else "-"
        if isinstance(interaction, str):
            interaction = dict.fromkeys(map(str, cells.compared.names), interaction)
        labels = []
        parts = []
        for family in cells.families():
            if contrasts is None:
                own, weights = interaction_weights(interaction or {}, cells.compared[family], sign)
            else:
                names, weights = weights_of(contrasts, cells.compared[family], sign)
                own = {"contrast": names}
            labels.append(pd.DataFrame(own).set_axis(np.full(len(weights), family[0])))
            parts.append(cells.combined(family, weights))
            if (np.abs(weights.sum(axis=1)) > 1e-8 * np.abs(weights).sum(axis=1)).any():
                ratios = None
        if (named := pd.concat(labels)).empty:
            raise DataError("There is only one mean. Choose the values to compare with at=.")
        values, jacobians = zip(*parts, strict=True)
        found = cells.estimates.delta(np.concatenate(values), np.vstack(jacobians))
        index = cells.labelled(named.index.to_numpy(int), {str(x): named[x] for x in named})
        notes = trend_notes(
            interaction or {str(cells.compared.names[0]): contrasts}, cells.compared
        )
        sizes = np.array([len(own) for own in values])
        return self._table("Contrasts:", index, found, sizes, jacobians, adjust, ratios, notes)

    def letters(self, adjust: Adjustment = "tukey") -> PlottedEstimates:
        """The means with compact letters: two share a letter unless they differ at `alpha`.

        Parameters
        ----------
        adjust : str
            As for `pairs`.

        Returns
        -------
        PlottedEstimates
            Its `frame` is that of the means, with `letters`. They start at the lowest mean.

        Examples
        --------
        >>> import formulae as fm
        >>> fit = fm.ols("breaks ~ wool + tension", fm.datasets.load("warpbreaks")).fit()
        >>> fm.emmeans(fit, "tension").letters().frame["letters"].to_dict()
        {'L': 'b', 'M': 'a', 'H': 'a'}
        """
        families = self._cells.families()
        p_values = self.pairs(adjust).frame["p_value"].to_numpy()
        ends = np.cumsum([len(x) * (len(x) - 1) // 2 for x in families])
        estimates = self._source["estimate"].to_numpy()
        letters = np.full(len(estimates), "", object)
        for family, own in zip(families, np.split(p_values, ends), strict=False):
            p_value = scipy.spatial.distance.squareform(own, "tomatrix")
            # A mean that can be compared with no other gets no letter.
            is_tested = np.isnan(p_value).sum(axis=1) < max(len(family) - 1, 1)
            order = np.argsort(estimates[family])
            order = order[is_tested[order]]
            alike = ~(p_value < self.alpha) | np.eye(len(family), dtype=bool)
            groups = letter_groups(alike[np.ix_(order, order)])
            if len(groups) > len(ascii_letters):
                raise DataError(f"These means need {len(groups)} letters. Read pairs() instead.")
            for letter, group in zip(ascii_letters, groups, strict=False):
                letters[family[order[group]]] += letter
        note = (
            f"Means that share a letter are not shown to differ at {self.alpha:g}, with "
            f'adjust="{adjust}"{self._within}. That does not show that they are alike.'
        )
        frame = self._source.assign(letters=letters)
        return _Table(
            frame,
            self._title,
            [*self.notes, note],
            self._x_label,
            alpha=self.alpha,
            reference=False,
        )

    @property
    def _within(self) -> str:
        names = self._cells.index.names[: self._cells.n_by]
        return f" in each level of {listing(names)}" if names else ""

    def _table(
        self,
        title: str,
        index: "pd.Index[Any]",
        found: Inference,
        sizes: IntArray,
        jacobians: Iterable[Array],
        adjust: Adjustment,
        ratios: MeanScale | None,
        notes: Iterable[str] = (),
    ) -> PlottedEstimates:
        """Comparisons that are adjusted within families, each with its size and its Jacobian."""
        filled = np.arange(sizes.max()) < sizes[:, None]
        statistics = np.full(filled.shape, np.nan)
        statistics[filled] = found.statistic
        is_joint = adjust in ("dunnett", "mvt")
        if is_joint and sizes.max() > MAX_STATISTICS:
            raise DataError(
                f'"{adjust}" takes at most {MAX_STATISTICS:,} comparisons, and there are '
                f'{sizes.max():,}. Use adjust="holm".'
            )
        df = found.df
        if np.ndim(df):
            df = np.full(filled.shape, np.nan)
            df[filled] = found.df
        p_value, critical = adjusted(statistics, df, "none" if is_joint else adjust, self.alpha)
        for row, jacobian in enumerate(jacobians if is_joint else ()):
            if len(known := np.flatnonzero(~np.isnan(statistics[row]))) > 1:
                root = self._cells.estimates.root_of(jacobian[known])
                least = df[row, known].min() if np.ndim(df) else df
                joint = max_t(statistics[row, known], root, least, self.alpha)
                p_value[row, known], critical[row] = joint
        scale = ratios or MeanScale()
        columns = scale.columns(found, critical[filled] * found.se) | _df_column(found)
        columns |= {"statistic": found.statistic, "p_value": p_value[filled]}
        notes = [*self._notes, *self._scale.comparison_notes(ratios), *notes]
        notes.append(_confidence(self.alpha, found.df))
        if sizes.max() > 1:
            notes.append(f"{_ADJUSTED[adjust]} for the number of comparisons{self._within}.")
        label = ratios.name.removesuffix("s").capitalize() if ratios else "Difference"
        frame = pd.DataFrame(columns, index, copy=False)
        return _Table(frame, title, notes, label, alpha=self.alpha, log=bool(ratios))


def _check_adjustment(adjust: Adjustment, *, is_pairwise: bool) -> None:
    check_choice("adjust", adjust, get_args(Adjustment))
    if adjust == "tukey" and not is_pairwise:
        raise ValueError('Tukey\'s method is for all the pairs. Use adjust="mvt".')


def _df_column(found: Inference) -> dict[str, Array]:
    return {"df": np.where(np.isnan(found.se), np.nan, found.df)} if np.ndim(found.df) else {}


def _confidence(alpha: float, df: Any) -> str:
    basis = "each row's degrees of freedom"
    if not np.ndim(df):
        basis = "the normal distribution" if np.isinf(df) else f"{df:.10g} degrees of freedom"
    return f"Intervals have {100 * (1 - alpha):.6g}% confidence, on {basis}."
