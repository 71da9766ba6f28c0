"""Speed-ups between saved rows, and each variant's standing over all problems."""
