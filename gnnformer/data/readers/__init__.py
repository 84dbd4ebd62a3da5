"""From a file or an object to tables or arrays, one format a module."""
