"""Where jobs train: in this process, or on Ray."""
