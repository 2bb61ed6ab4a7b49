"""Pictures of arrays of draws, with matplotlib, which is imported only when one is drawn."""
