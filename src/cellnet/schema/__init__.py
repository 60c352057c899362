"""What the compiler records in a workbook, and the runtime and the verifier read back."""
