"""The sheets of a workbook. A view allocates cells for tensors and labels them; lowering writes their formulas."""
