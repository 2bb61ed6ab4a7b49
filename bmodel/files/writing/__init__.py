"""Writing draws, tables and data sets, whole or not at all."""
