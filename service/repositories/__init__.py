"""Projects' git repositories, as the service mirrors and reads them."""
