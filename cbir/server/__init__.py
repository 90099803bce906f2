"""`cbir serve`: a JSON interface to an index, and a page that uses it.

A request passes `guard`, and `app` routes it. Searching and decoding run in `workers`, which are other processes: there
`requests` parses the keywords, `lookup` finds the pictures that they name, and `answers` calls the library. Each
process follows the index file by `live`. `running` starts and stops it all, and `static/` holds the page.
"""
