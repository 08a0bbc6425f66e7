modules = {
  # So that the exponential is inlined, and its choice between two numbers vectorised. No result changes.
  'softmax': {'flags': ['-fno-trapping-math', '-finline-limit=400']},
  'attention_heads': {},
  'attention_prefill': {},
  'attention_decode': {},
  'attention_fused': {},
  'attention_unfused': {},
  'attention': {'routines': ['attn']},
}
