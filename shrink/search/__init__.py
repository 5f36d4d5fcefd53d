"""The searches for recipes: among gcc's options, and among LLVM's passes."""
