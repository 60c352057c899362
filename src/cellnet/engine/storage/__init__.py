"""Cell storage: packed keys, value arrays, ranges and the grid."""
