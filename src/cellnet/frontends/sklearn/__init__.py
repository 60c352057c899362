"""scikit-learn models. `importer` converts a fitted model; `frontend` reads the result without scikit-learn."""
