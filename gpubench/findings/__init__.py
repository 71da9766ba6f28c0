"""All that a row can say in words, as values. Each file holds the findings of one stage."""
