"""Finding the mistakes in a model and its data, and putting them in the user's terms."""
