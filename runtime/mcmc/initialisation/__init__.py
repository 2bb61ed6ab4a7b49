"""Starting values: dispersed, of a sane size, and possible under the data."""
