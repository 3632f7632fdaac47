"""Records."""

FITS = {}
RECORDS = {}
FROM_ROWS = ()
UNSAVED = ()
