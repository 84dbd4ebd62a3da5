"""From what a reader found to a `Graph`: joins, ids, the edges' ends and their weights."""
