"""Setups that lie between two recorded ones.

BAD is first put `in_place_of` GOOD. Each way in which it then differs fills a `Slot`. A
`Blend` says what to put in which slots, and `mixed` makes of it an attempt that a Trial can build.
"""
