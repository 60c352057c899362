"""Networks, their signatures, and layers and activations composed from the operations of the tensor graph."""
