"""`python -m randhlo.check`: are randhlo's values right on this machine's device, and how fast?"""
