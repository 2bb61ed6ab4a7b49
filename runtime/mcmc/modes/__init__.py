"""The modes of a posterior: finding them, weighing them by mass, and hopping between them."""
