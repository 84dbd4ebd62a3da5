"""The search itself: what to train next, and which candidates go on."""
