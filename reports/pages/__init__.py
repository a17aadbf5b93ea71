"""The pages in `reports/generated`."""
