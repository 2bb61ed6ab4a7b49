"""Starting values: proposed widely, and repaired where the density is zero."""
