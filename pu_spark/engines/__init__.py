"""Two ways to hold and pass over a table, behind one interface. An engine knows no rule of the product."""
