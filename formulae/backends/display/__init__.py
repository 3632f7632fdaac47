"""The numbers and names behind a fit's plots and paper tables. `report` draws them."""
