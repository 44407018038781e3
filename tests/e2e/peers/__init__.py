"""Sinter beside other real engines and catalogs. Only `scripts/test --peers` runs these tests.

Each peer has a folder here, with what starts it and its tests, and an installer in scripts/lib/peers/.
"""
