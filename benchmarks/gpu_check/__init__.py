"""`make gpu-check`: does libintercept hold on a real GPU? See docs/gpu-check.md."""
