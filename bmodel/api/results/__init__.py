"""The tables and answers that a user sees, as text, HTML, JSON or a data frame."""
