"""Text in the data: the axes that it names, and the order that it gives them."""
