"""All that gpubench knows of PyTorch. Nothing here imports it before the user has."""
