"""Other tools' measurements, as rows: one file a format, and the table that lists them."""
