"""The sites that host pull requests, one folder each. `contract` is all that the rest of kernwatch knows of them.

`kernwatch comment` imports this on the base install, so nothing here needs a web server or a database.
"""
