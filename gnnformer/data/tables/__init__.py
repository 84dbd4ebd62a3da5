"""From node and edge tables to a graph: joins, ids and the edges' ends."""
