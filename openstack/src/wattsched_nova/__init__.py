"""Lets Nova's scheduler ask a wattsched server where an instance adds the least energy.

Add ``wattsched_nova.weigher.EnergyWeigher`` to ``[filter_scheduler] weight_classes``.
"""
