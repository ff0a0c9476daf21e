"""The searches of `bisect` and `floor`. They see only a judge's answers, never a Trial.

A judge says whether a variant gives the same result as a reference: True, False, or None where it
cannot be tested. It may stop the variant's Trial once that is known, but runs the reference to its
end, so `judge(x, x)` asks whether `x` finishes. It must remember its answers, since a search asks
freely for what it has asked before.
"""
