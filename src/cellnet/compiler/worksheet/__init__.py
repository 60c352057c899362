"""The worksheet builder: cells, styles, localization and the .xlsx writer."""
