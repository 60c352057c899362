"""The tensor IR: ops, a numpy interpreter, automatic differentiation, vmap and scan."""
