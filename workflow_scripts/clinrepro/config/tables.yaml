# Built-in tables, at paper scale. `small_cohort` applies on a source with few patients, `demo` at demo scale.

transicd:
  task: coding
  models: [lr, sparse_lr, bigru, c_lstm_att, cnn, caml, leam, transformer, transformer_attention, transicd]
  seeds: 5
  top_codes: 50
  code_list: transicd
  metrics:
    - auc_macro
    - auc_micro
    - f1_macro
    - f1_micro
    - f1_macro_at_half
    - f1_macro_harmonic_at_half
    - f1_micro_at_half
    - p_at_5
  demo: {seeds: 1}

behrt: &behrt
  task: visits
  models: [prevalence, history, history_lr, deepr, retain, behrt_scratch, behrt]
  seeds: 3
  horizons: [next_visit, 6_months, 12_months]
  metrics: [aps, auroc, aps_macro, auroc_macro]
  analyses: true
  small_cohort:
    models: [prevalence, history, history_lr, deepr, retain, behrt_scratch, behrt, behrt_small]
  demo: {seeds: 1}

behrt_first_incidence:
  <<: *behrt
  view: first_incidence
  metrics: [aps, auroc, aps_at_risk, auroc_at_risk, aps_macro, auroc_macro]
  analyses: false

behrt_per_disease:
  <<: *behrt
  view: per_disease
  horizons: [6_months]
  metrics: [aps, auroc]
  analyses: false
