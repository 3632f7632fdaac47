"""What a pickle keeps of a fit: enough to go on working with it, and no other data."""

import copy
from typing import Any

from formulae.design.groups import GIVEN_GROUPS, group_columns, is_by_name


def pickled_state(fit: Any) -> dict[str, Any]:
    """A fit's attributes, with the columns of its clusters, and with no rows of a Dask frame."""
    groups = fit.covariance.groups
    sample = fit.sample
    if sample.pickle_loses_rows:
        str(fit.summary())  # what it needs of the rows is cached
        _ = fit.max_leverage
    state = {name: value for name, value in vars(fit).items() if name != "covariance"}
    if groups is not None and sample.frame is not None:
        keeping = sample.changed(
            spare_columns=(*sample.spare_columns, *group_columns(sample, groups))
        )
        state["model"] = copy.copy(fit.model)
        vars(state["model"])["sample"] = keeping
    elif sample.pickle_loses_rows and not is_by_name(groups):
        state["options"] = fit.options | {"groups": GIVEN_GROUPS}
    return state
