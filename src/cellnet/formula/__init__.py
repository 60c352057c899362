"""Formula syntax, shared by the compiler and the engine: addresses, trees, the parser and the printer."""
