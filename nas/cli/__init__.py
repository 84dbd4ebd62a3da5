"""What the commands share: their options, and the console."""
