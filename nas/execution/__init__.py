"""Jobs, and where they train: on threads of this process, or on Ray."""
