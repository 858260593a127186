"""From files, arrays and dataframes to a dataset."""
