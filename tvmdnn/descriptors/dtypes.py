"""The data types, under oneDNN's names."""

import attrs


@attrs.frozen
class DataType:
    name: str
    bits: int
    #: The NumPy or ml_dtypes type that holds one logical value.
    array_type: str
    is_integer: bool = False


DATA_TYPES = {
    row.name: row
    for row in (
        DataType("f64", 64, "float64"),
        DataType("f32", 32, "float32"),
        DataType("f16", 16, "float16"),
        DataType("bf16", 16, "bfloat16"),
        DataType("f8_e5m2", 8, "float8_e5m2"),
        DataType("f8_e4m3", 8, "float8_e4m3fn"),
        DataType("f4_e2m1", 4, "float4_e2m1fn"),
        DataType("f4_e3m0", 4, "float32"),  # No array library has this type.
        DataType("e8m0", 8, "float8_e8m0fnu"),
        DataType("s64", 64, "int64", is_integer=True),
        DataType("s32", 32, "int32", is_integer=True),
        DataType("s8", 8, "int8", is_integer=True),
        DataType("u8", 8, "uint8", is_integer=True),
        DataType("s4", 4, "int4", is_integer=True),
        DataType("u4", 4, "uint4", is_integer=True),
        DataType("boolean", 8, "bool", is_integer=True),
    )
}
