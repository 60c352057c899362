"""Datasets: MNIST, and readers for tables, arrays and images."""
