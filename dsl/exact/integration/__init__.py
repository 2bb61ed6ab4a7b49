"""From the parts of a posterior to the law of any expression."""
