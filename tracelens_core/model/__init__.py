"""The data model: events as columns, their tree, and the words that describe them."""
