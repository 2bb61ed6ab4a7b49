"""From those parts to the law of any expression."""
