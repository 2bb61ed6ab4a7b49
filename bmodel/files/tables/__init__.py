"""Reading tables: delimited text, BUGS's rectangular files and spreadsheets."""
