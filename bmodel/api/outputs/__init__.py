"""What a fit becomes outside bmodel: plots, a report, ArviZ's groups and a netCDF file."""
