"""A Python function as the work to time: how it is called, and what it returns and holds."""
