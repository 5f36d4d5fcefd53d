"""Tables, comparisons and plots. They need neither LLVM nor PyTorch."""
