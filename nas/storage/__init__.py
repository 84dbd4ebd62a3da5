"""The run folder: its records, and how they are kept safe."""
