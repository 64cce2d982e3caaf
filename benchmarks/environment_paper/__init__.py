"""The experiments of "Learning Disentangled Representations for Environment Inference in
Out-of-distribution Generalization"."""
