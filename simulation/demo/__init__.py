"""A made-up lab with a busy week behind it. Only its people are made up: the real core decides everything."""
