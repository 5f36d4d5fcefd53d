"""What LLVM 22 does to the bitcode that a user's clang has made."""
