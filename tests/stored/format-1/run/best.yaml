format: 1
architecture:
  blocks: [PT, PT]
  hidden: 4
  propagation: root
  residual: previous
  norm: layer
  topology: true
  log_degree: false
  unit_rows: true
training: {lr: 0.0384, dropout: 0.3, feature_dropout: 0.5, weight_decay: 0.0, l2: 0.0,
  averaging: 0.0, max_epochs: 20, patience: 50, validate_every: 2}
found_on:
  dataset: nodes
  metric: accuracy
  splits: sealed
  num_splits: 2
  seed: 0
  val: 0.861111
  test: 0.882353
  test_interval: [0.779412, 0.970588]
