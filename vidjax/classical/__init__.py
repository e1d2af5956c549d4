"""The sports paper's classifier without a neural backbone: block features and RBM codes."""
