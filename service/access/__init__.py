"""Projects, and the tokens that may use them."""
