"""What is made from a run's records: rankings, ensembles, scores and exports."""
