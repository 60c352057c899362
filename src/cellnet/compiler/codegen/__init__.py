"""Code generation: allocate cells for tensors, and lower the graph to formulas."""
