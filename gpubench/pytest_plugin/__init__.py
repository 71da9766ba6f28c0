"""The pytest fixture `gpu_benchmark`, and its options."""
