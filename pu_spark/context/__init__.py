"""Features that judge a row beside other rows: its peers, its entities and its links."""
