"""One module for each page. A page is a blocking function from a `Visit` to a response."""
