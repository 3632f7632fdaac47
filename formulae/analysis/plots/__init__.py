"""The numbers behind a fit's plots. `report.plots` draws them."""
