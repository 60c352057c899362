"""Read image files, and preprocess them into the values of input cells."""
