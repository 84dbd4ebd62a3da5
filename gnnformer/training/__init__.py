"""Training many models at once: the loop, its packs, its optimiser and its metrics."""
