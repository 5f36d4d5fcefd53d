"""Does a program still work after its passes? Build it, run it and compare with the original."""

from llvm_env.behaviour.checker import Checker

__all__ = ["Checker"]
