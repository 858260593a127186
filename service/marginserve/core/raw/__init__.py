"""Raw values, as files, dataframes and requests supply them, before any feature has read them."""
