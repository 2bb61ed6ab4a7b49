"""What a model or a fit becomes outside bmodel: files, plots, a report and its working."""
