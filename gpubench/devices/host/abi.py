"""The structs that the runtime shares with Python: runtime/request.h, and `Image` of abi.h."""

from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_int,
    c_size_t,
    c_ubyte,
    c_uint,
    c_void_p,
)
from enum import IntEnum

Space = IntEnum("Space", "GLOBAL SHARED UNWATCHED", start=0)
Kind = IntEnum(
    "Kind",
    "WRONG CRASHED UNSUPPORTED TOO_LARGE OVERFLOW UNWRITTEN RACE ABSENT_LANE GPU_DEFINED",
    start=0,
)


class Region(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("base", c_void_p),
        ("size_bytes", c_size_t),
        ("item_bytes", c_int),
        ("space", c_int),
    )


class Event(Structure):
    _fields_ = (("text", c_char * 512), ("here", c_size_t * 12), ("there", c_size_t * 2))


class Request(Structure):
    _fields_ = (
        ("entry", c_void_p),
        ("arguments", POINTER(c_void_p)),
        ("regions", POINTER(Region)),
        ("events", POINTER(Event)),
        ("region_count", c_int),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("sm_count", c_int),
        ("resident_blocks", c_int),
        ("stack_bytes", c_int),
        ("reversed", c_bool),
        ("poison", c_ubyte),
    )


class ImageLayout(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("width", c_int),
        ("height", c_int),
        ("channels", c_int),
        ("item_bytes", c_int),
        ("full_scale", c_int),
        ("is_signed", c_bool),
    )
