"""What a search trains next: proposals, rungs and successive halving."""
