"""The cellnet language: parse a spec, resolve the files that it names, check it, and create its model."""
