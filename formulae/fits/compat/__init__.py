"""Other libraries' names: statsmodels' as spellings of ours, and the rest as advice."""
