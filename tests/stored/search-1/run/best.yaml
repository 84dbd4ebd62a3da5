format: 1
architecture:
  blocks: [PP]
  hidden: 8
  propagation: gcn
  residual: additive
  norm: batch
  feed_forward: swishglu
  topology: true
  log_degree: false
  unit_rows: true
training: {lr: 0.0273, dropout: 0.2, feature_dropout: 0.0, relevance: 0.0, weight_decay: 0.0,
  l2: 0.005, averaging: 0.9, max_epochs: 24, patience: 40, validate_every: 4}
found_on:
  dataset: nodes
  metric: roc-auc
  splits: sealed
  num_splits: 2
  seed: 0
  val: 0.913462
  test: 0.840278
  test_interval: [0.639093, 0.9875]
