"""A figure that a notebook shows once. Importing this module imports matplotlib."""

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.figure import Figure


class ShownOnce(Figure):
    """A notebook shows a cell's value and then every open figure, so this one closes when shown."""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> None:
        if "inline" in mpl.get_backend():
            plt.close(self)
