"""Every small stack on many graphs, and how the gains follow homophily."""
