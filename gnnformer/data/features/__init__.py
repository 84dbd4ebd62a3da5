"""From columns to features: how each is read and encoded, and which are left out."""
