"""The table reader, and the preprocessing that is fitted on a table."""
