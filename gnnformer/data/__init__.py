"""Reading graphs. Start at `load.load_graph`; each reader imports only the libraries it needs."""
