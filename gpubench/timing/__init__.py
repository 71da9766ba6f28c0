"""Takes samples of workloads on any stopwatch, and turns them into intervals and verdicts."""
