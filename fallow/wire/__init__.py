"""Typed messages between the parts, as MessagePack.

A field may be added with a default, and unknown fields are ignored, so neighbouring releases understand each other.
Anything else raises `PROTOCOL`. The manager also stores some of these types, so none of their fields is ever renamed.
"""

PROTOCOL = 2
