# The next-visit table on Synthea's 2017 sample. docs/synthea.md says where to get it.
sources:
  synthea: {format: synthea, path: synthea-2017-1k}
tables:
  synthea: {like: behrt, horizons: next_visit}
