"""Reading other benchmark tools' result files."""
